//! A reconnecting event source for any SSE endpoint, and Mapier's response stream.
