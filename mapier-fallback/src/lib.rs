//! SSE for latency and polling for correctness, behind one version gate.
