//! Sends Mapier commands and tracks each to a true verdict, over a ledger.
