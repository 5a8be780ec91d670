//! A stand-in for a Metasys server.
