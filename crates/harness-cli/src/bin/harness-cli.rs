//! The same program as `harness`, under the name `harness-cli`.

fn main() -> std::process::ExitCode {
    harness_cli::main()
}
