//! A stand-in for a route that serves both JSON snapshots and an event stream.
