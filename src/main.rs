fn main() -> std::process::ExitCode {
    ecs_roll::cli::main()
}
