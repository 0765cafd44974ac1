//! The thin client.

fn main() -> std::process::ExitCode {
    shadercache_client::cli::main()
}
