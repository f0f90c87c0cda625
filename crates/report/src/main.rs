fn main() -> std::process::ExitCode {
    rankbench_report::cli::main()
}
