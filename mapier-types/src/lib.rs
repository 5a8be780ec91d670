//! The frames, commands and verdicts of the Mapier API, as types.
