fn main() -> std::process::ExitCode {
    rankbench::cli::main(&rankbench::patterns::built_in())
}
