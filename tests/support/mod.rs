//! Starts the real binary with the real launcher, for the tests and the benchmarks.

#![allow(dead_code, reason = "each test binary uses a part")]

pub mod campaign;
pub mod fat_tree;
pub mod faults;
pub mod manual;
pub mod planted;

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rankbench::record::Record;
use rankbench::transport::Capability;

pub const BINARY: &str = env!("CARGO_BIN_EXE_rankbench");
pub const PROJECT: &str = env!("CARGO_MANIFEST_DIR");

/// Runs a command with mounts of its own, as root or as an ordinary user.
pub const UNSHARE: &str = "unshare --mount $([ $UID = 0 ] || echo --map-root-user)";

pub static MPIRUN: LazyLock<String> =
    LazyLock::new(|| std::env::var("RANKBENCH_TEST_MPIRUN").unwrap_or("mpirun".into()));

pub static IS_OPEN_MPI: LazyLock<bool> = LazyLock::new(|| {
    let version =
        Command::new(&*MPIRUN).arg("--version").output().expect("mpirun; scripts/test installs it");
    ["Open MPI", "OpenRTE"]
        .iter()
        .any(|name| String::from_utf8_lossy(&version.stdout).contains(name))
});

/// Ranks spin, so jobs that run side by side only slow each other.
pub fn turn() -> MutexGuard<'static, ()> {
    static MACHINE: Mutex<()> = Mutex::new(());
    MACHINE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A test that cannot run says so, and in CI it fails.
pub fn cannot_run(why: &str) {
    assert!(std::env::var("CI").as_deref() != Ok("true"), "cannot run: {why}");
    // Not through the test harness, which would hide it.
    std::io::Write::write_all(&mut std::io::stderr(), format!("SKIPPED: {why}\n").as_bytes())
        .unwrap();
}

/// The launcher for any count of local ranks, as the start of a shell command.
pub fn mpirun(ranks: usize) -> String {
    format!("{} {} -np {ranks}", *MPIRUN, if *IS_OPEN_MPI { "--oversubscribe" } else { "" })
}

/// A shell command with `rankbench` on its path, which is ended if it takes ten minutes.
pub fn shell(command: &str) -> Command {
    let folder = Path::new(BINARY).parent().unwrap().display();
    let mut shell = Command::new("timeout");
    shell.args(["-k", "5", "600", "bash", "-c", command]).stdin(Stdio::null());
    shell.env("PATH", format!("{folder}:{}", std::env::var("PATH").unwrap()));
    shell.envs([("OMPI_ALLOW_RUN_AS_ROOT", "1"), ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1")]);
    shell
}

/// What a command did.
#[derive(Debug)]
pub struct Ran {
    pub command: String,
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
    pub seconds: f64,
}

/// A scratch folder to run commands in.
pub struct Scratch(tempfile::TempDir);

/// A command that is still running.
pub struct Running {
    command: String,
    child: Child,
    start: Instant,
    _turn: MutexGuard<'static, ()>,
}

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        std::fs::write(self.path(name), text).unwrap();
    }

    pub fn text(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn record(&self, name: &str) -> Record {
        rankbench::report::load::record(&self.path(name)).unwrap()
    }

    pub fn start(&self, command: &str) -> Running {
        let (_turn, mut shell) = (turn(), shell(command));
        let child = shell
            .current_dir(self.0.path())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        Running { command: command.into(), child, start: Instant::now(), _turn }
    }

    pub fn run(&self, command: &str) -> Ran {
        self.start(command).finish()
    }

    pub fn launch(&self, ranks: usize, arguments: &str) -> Ran {
        self.run(&format!("{} rankbench {arguments}", mpirun(ranks)))
    }

    /// The same with the interposer under each rank, with its settings.
    pub fn launch_spied(&self, ranks: usize, settings: &str, arguments: &str) -> Ran {
        self.run(&format!("{} {} rankbench {arguments}", mpirun(ranks), spied(settings)))
    }

    /// Runs `command` on a login host beside `count` test hosts. None if they cannot be made.
    pub fn on_hosts(&self, count: usize, command: &str) -> Option<Ran> {
        self.on_fabric("", count, command)
    }

    /// The same, with options for `scripts/hosts`.
    pub fn on_fabric(&self, options: &str, count: usize, command: &str) -> Option<Ran> {
        self.write("on-hosts", command);
        let ran = self.run(&format!("'{PROJECT}/scripts/hosts' {options} {count} 'bash on-hosts'"));
        if ran.status == 125 {
            cannot_run(&ran.stderr);
            return None;
        }
        Some(ran)
    }
}

/// The launcher for one rank on each of the first test hosts, inside [`Scratch::on_hosts`].
pub fn across_hosts(ranks: usize) -> String {
    let hosts =
        if *IS_OPEN_MPI { "--hostfile $HOSTFILE --map-by node" } else { "-f $MPICH_HOSTFILE" };
    format!("{} {hosts} -np {ranks}", *MPIRUN)
}

impl Running {
    pub fn finish(self) -> Ran {
        let Output { status, stdout, stderr } = self.child.wait_with_output().unwrap();
        let [stdout, stderr] =
            [stdout, stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Ran {
            command: self.command,
            status: status.code().unwrap_or(-1),
            stdout,
            stderr,
            seconds: self.start.elapsed().as_secs_f64(),
        }
    }
}

impl Ran {
    #[track_caller]
    pub fn exited(self, status: i32) -> Self {
        assert_eq!(self.status, status, "{}\n{}{}", self.command, self.stdout, self.stderr);
        self
    }

    /// The record on standard output, of a run that ended well.
    #[track_caller]
    pub fn record(self) -> Record {
        let record: Record = serde_json::from_str(&self.exited(0).stdout).unwrap();
        assert!(record.complete);
        record
    }

    /// Standard output as one line, so that a phrase is found however it was wrapped.
    #[track_caller]
    pub fn prints(self, phrases: &[&str]) -> Self {
        let text = self.stdout.split_whitespace().collect::<Vec<_>>().join(" ");
        phrases.iter().for_each(|phrase| {
            assert!(text.contains(phrase), "no '{phrase}' in:\n{}{}", self.stdout, self.stderr)
        });
        self
    }

    /// The job ended with one error for all ranks, which has all of `phrases`.
    #[track_caller]
    pub fn failed_with(self, status: i32, phrases: &[&str]) -> Self {
        let errors: Vec<_> =
            self.stderr.lines().filter(|line| line.starts_with("rankbench: error: ")).collect();
        let is_right = errors.len() == 1 && phrases.iter().all(|phrase| errors[0].contains(phrase));
        assert!(
            is_right && !self.stderr.contains("backtrace"),
            "wanted {phrases:?} from {}\n{}",
            self.command,
            self.stderr
        );
        self.exited(status)
    }
}

/// `figure` is between these shares of `truth`.
#[track_caller]
pub fn assert_near(figure: Option<f64>, truth: f64, [low, high]: [f64; 2]) {
    let ratio = figure.expect("a figure") / truth;
    assert!((low..=high).contains(&ratio), "{figure:?} is {ratio:.3} of {truth}");
}

/// The payload that TCP carries on a cable, in bytes a second.
pub fn payload(megabits: f64) -> f64 {
    megabits * 1e6 / 8.0 * 1448.0 / 1514.0
}

/// The names of the collective patterns.
pub fn collectives() -> Vec<&'static str> {
    let registry = rankbench::patterns::built_in();
    let patterns = registry.patterns().filter(|about| about.needs == Capability::Collectives);
    patterns.map(|about| about.name).collect()
}

pub fn launch(ranks: usize, arguments: &str) -> Ran {
    Scratch::new().launch(ranks, arguments)
}

/// The record of a local run, in which every point was verified.
#[track_caller]
pub fn measure(ranks: usize, arguments: &str) -> Record {
    let record = launch(ranks, &format!("{arguments} --json -")).record();
    assert!(
        !record.results.is_empty() && record.results.iter().all(|it| it.verified),
        "{arguments}"
    );
    record
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(60), "waited a minute for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// Compiles one of the project's C files with the MPI that the binary was built with.
pub fn compile(source: &str, flags: &str) -> PathBuf {
    let name = format!(
        "{}-{}",
        Path::new(source).file_stem().unwrap().display(),
        env!("CARGO_CRATE_NAME")
    );
    let output = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    let command = format!(
        "${{MPICC:-mpicc}} -O2 -Wall -o '{}' '{PROJECT}/{source}' {flags}",
        output.display()
    );
    Scratch::new().run(&command).exited(0);
    output
}

/// The start of a rank's command that puts the interposer under it, with its settings.
pub fn spied(settings: &str) -> String {
    static LIBRARY: LazyLock<PathBuf> =
        LazyLock::new(|| compile("tests/support/interposer.c", "-shared -fPIC"));
    format!("env LD_PRELOAD='{}' {settings}", LIBRARY.display())
}

/// Builds one of the package's examples as its own binary.
pub fn example(name: &str) -> PathBuf {
    built(&format!("build --example {name}"))
}

/// The program that a cargo command makes.
pub fn built(arguments: &str) -> PathBuf {
    // As the scripts build the tests, so that nothing is built again.
    let features = if cfg!(feature = "verbs") { "" } else { "-p rankbench --no-default-features" };
    let command = format!(
        "cd '{PROJECT}' && '{}' {arguments} --locked {features} $RANKBENCH_TEST_CARGO --message-format json",
        env!("CARGO")
    );
    let built = Scratch::new().run(&command).exited(0);
    let messages =
        built.stdout.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    messages.filter_map(|message| Some(message["executable"].as_str()?.into())).next_back().unwrap()
}
