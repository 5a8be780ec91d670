//! The `mapier` binary.

fn main() -> std::process::ExitCode {
    mapier_cli::main()
}
