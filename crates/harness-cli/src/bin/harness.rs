//! The `harness` executable.

fn main() -> std::process::ExitCode {
    harness_cli::main()
}
