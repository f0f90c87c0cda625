//! The thread that ends a job which cannot go on: stalled, signalled, or failed on one rank.
//!
//! It never calls MPI, and it sleeps until something is overdue, since it shares a rank's CPU. When
//! a rank exits, the launcher ends the others. So that the job gives one message, each rank waits a
//! little longer than the one below it before it speaks.

use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};
use rankbench_common::say;
use signal_hook::consts::{SIGCONT, SIGHUP, SIGINT, SIGTERM};

use super::journal::Journal;
use super::stall::{Directory, FIRST_TURN, Phase, Scene};
use crate::host::exit::leave_cleanup_to_child;
use crate::host::launcher::Hydra;
use crate::transport::{Pulse, abort};
use crate::{Error, Result, failed};

const THREAD_NAME: &str = "watchdog";
/// Work is overdue this long after twice its expected time. Rank 0 then saves, since the launcher
/// may kill it without warning.
const OVERDUE: Duration = Duration::from_millis(200);
/// How often overdue work is looked at, at the least.
const LONGEST_TICK: Duration = Duration::from_secs(1);
/// Open MPI's launcher sends SIGCONT a second before it sends SIGTERM.
const QUIET_AFTER_SIGCONT: Duration = Duration::from_millis(1500);
/// The other ranks' time to tidy up after a signal.
const TIDYING: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub(crate) struct Watchdog(Arc<Shared>);

struct Shared {
    scene: Mutex<Scene>,
    timeout: Duration,
    control: Pulse,
    /// Putting this off, unlike a sleep, does not wake the thread.
    alarm: TimerFd,
    /// Written to after an error or a signal.
    bell: UnixStream,
    /// The first error or panic on this rank.
    failure: OnceLock<Error>,
    journal: Mutex<Option<Arc<Journal>>>,
    hydra: Option<Hydra>,
}

/// What the signal handlers set.
#[derive(Default)]
struct Signals {
    stop: Arc<AtomicUsize>,
    continued: Arc<AtomicBool>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn bug(panic: &std::panic::PanicHookInfo) -> Error {
    let payload = panic.payload();
    let text = payload.downcast_ref::<String>().map(String::as_str);
    let text = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message");
    let place = panic.location().map_or(String::new(), ToString::to_string);
    failed!("panicked at {place}: {text}; this is a bug in the pattern or in rankbench")
}

impl Watchdog {
    /// Starts the thread, and routes `end_job`, panics and signals to it.
    pub fn start(timeout: Duration, rank: usize, host: String) -> Result<Self> {
        Self::spawn(timeout, Scene::new(rank, host.clone())).map_err(|why| {
            failed!(
                "rank {rank} on {host} cannot start the thread that watches for hangs: {why}; \
                 raise `ulimit -u`, `ulimit -v` or `ulimit -n`"
            )
        })
    }

    /// One that never acts, for a job that is not this process's to end.
    pub fn asleep() -> Result<Self> {
        let made = Self::new(Duration::from_secs(60), Scene::new(0, String::new()));
        made.map(|(watchdog, _)| watchdog).map_err(|why| failed!("cannot make a timer: {why}"))
    }

    /// Also gives the other end of its bell.
    fn new(timeout: Duration, scene: Scene) -> io::Result<(Self, UnixStream)> {
        let (bell, ear) = UnixStream::pair()?;
        ear.set_nonblocking(true)?;
        let watchdog = Self(Arc::new(Shared {
            scene: Mutex::new(scene),
            timeout,
            control: Pulse::default(),
            alarm: TimerFd::new(ClockId::CLOCK_MONOTONIC, TimerFlags::TFD_CLOEXEC)?,
            bell,
            failure: OnceLock::new(),
            journal: Mutex::default(),
            hydra: Hydra::detect(),
        }));
        Ok((watchdog, ear))
    }

    fn spawn(timeout: Duration, scene: Scene) -> io::Result<Self> {
        let ((watchdog, ear), signals) = (Self::new(timeout, scene)?, Signals::default());
        let (watching, told) = (watchdog.clone(), watchdog.clone());
        let (stop, continued) = (signals.stop.clone(), signals.continued.clone());
        let thread = std::thread::Builder::new().name(THREAD_NAME.into()).stack_size(1 << 20);
        thread.spawn(move || watching.watch(&signals, &ear))?;
        abort::set_handler(move |error| told.take_over(error));
        // A panicking thread must not unwind through buffers that a library may be using.
        std::panic::set_hook(Box::new(|panic| abort::end_job(bug(panic))));
        // Only now is there someone to act on them.
        signal_hook::flag::register(SIGCONT, continued)?;
        for number in [SIGTERM, SIGINT, SIGHUP] {
            signal_hook::flag::register_usize(number, stop.clone(), number as usize)?;
        }
        for number in [SIGTERM, SIGINT, SIGHUP, SIGCONT] {
            signal_hook::low_level::pipe::register(number, watchdog.0.bell.try_clone()?)?;
        }
        Ok(watchdog)
    }

    /// The pulse of the control plane.
    pub fn control_pulse(&self) -> Pulse {
        self.0.control.clone()
    }

    pub fn set_place(&self, rank: usize, host: &str) {
        let scene = &mut *locked(&self.0.scene);
        (scene.rank, scene.host) = (rank, host.into());
    }

    pub fn set_directory(&self, directory: Directory) {
        locked(&self.0.scene).directory = directory;
    }

    pub fn timeout(&self) -> Duration {
        self.0.timeout
    }

    /// In place of any earlier one.
    pub fn protect(&self, journal: Option<Arc<Journal>>) {
        *locked(&self.0.journal) = journal;
    }

    fn journal(&self) -> Option<Arc<Journal>> {
        locked(&self.0.journal).clone()
    }

    /// Saves the outputs of a run that ends in `error`, and adds to it where they are.
    pub fn give_up(&self, error: Error) -> Error {
        self.journal().map_or(error.clone(), |journal| journal.fail(error))
    }

    /// `grace` is time for filling and checking buffers, which shows no progress.
    pub fn enter(&self, phase: Phase, grace: Duration) {
        let scene = &mut *locked(&self.0.scene);
        (scene.phase, scene.grace, scene.patience) = (phase, grace, Duration::ZERO);
        scene.pulses.clear();
        self.0.control.end_wait();
        self.wake_in(OVERDUE);
    }

    pub fn follow(&self, pulses: Vec<Pulse>) {
        locked(&self.0.scene).pulses = pulses;
    }

    /// Announces a pass that should take `whole` seconds, in which a rank that only waits for the
    /// others may see no progress for `unseen` seconds.
    pub fn expect(&self, unseen: f64, whole: f64) {
        let seconds = |seconds: f64| Duration::from_secs_f64(seconds.min(1e9));
        locked(&self.0.scene).patience = seconds(10.0 * unseen);
        let (overdue, latest) = (seconds(2.0 * whole) + OVERDUE, self.0.timeout / 2);
        // The thread will have to look in during this pass, and should then find nothing to save.
        if let Some(journal) = self.journal().filter(|_| overdue > latest) {
            journal.save_if_free();
        }
        self.wake_in(overdue.min(latest));
    }

    fn wake_in(&self, time: Duration) {
        // A time of zero would turn it off.
        let time = Expiration::OneShot(time.max(Duration::from_millis(1)).into());
        self.0.alarm.set(time, TimerSetTimeFlags::empty()).expect("a timer and a time");
    }

    fn take_over(&self, error: &Error) {
        if std::thread::current().name() == Some(THREAD_NAME) {
            let cause =
                self.0.failure.get().map_or(String::new(), |first| format!("{first}; then "));
            say(&format!("error: {cause}the watchdog {error}"));
            self.exit(error.status(), true);
        }
        self.0.failure.get_or_init(|| error.clone());
        let _rung_already_if_full = (&self.0.bell).write(&[0]);
    }

    fn watch(&self, signals: &Signals, mut ear: &UnixStream) -> ! {
        let [mut moved, mut continued, mut quiet_until] = [Instant::now(); 3];
        let (mut beats, mut failed) = (0, None);
        loop {
            let (now, scene) = (Instant::now(), locked(&self.0.scene));
            let seen = scene.pulses.iter().chain([&self.0.control]).map(Pulse::beats);
            let seen = seen.fold(0, u64::wrapping_add);
            if std::mem::replace(&mut beats, seen) != seen {
                moved = now;
            }
            // The job may have been suspended, which is no stall.
            if signals.continued.swap(false, SeqCst) {
                (continued, quiet_until) = (now, now + QUIET_AFTER_SIGCONT);
            }
            let signal = signals.stop.load(SeqCst) as i32;
            if let Some(name) = signal_hook::low_level::signal_name(signal) {
                // That is how a launcher ends the ranks that wait for one which has said why.
                let is_stuck = matches!(scene.phase, Phase::Working(_)) && now > moved + OVERDUE;
                let error = failed!("{name} came from the launcher or the user");
                self.stop(scene.rank, error, signal == SIGTERM && is_stuck);
            }
            let due = match self.0.failure.get() {
                Some(_) => *failed.get_or_insert(now) + scene.turn(),
                None => moved.max(continued) + scene.allowed(self.0.timeout),
            };
            let due = due.max(quiet_until);
            if now >= due {
                self.end(&scene);
            }
            self.wake_in((due - now).min(LONGEST_TICK).min(self.0.timeout / 4));
            let journal = self.journal().filter(|_| matches!(scene.phase, Phase::Working(_)));
            drop(scene);
            journal.iter().for_each(|journal| journal.save_if_free());

            let sources = [self.0.alarm.as_fd(), ear.as_fd()];
            let mut sources = sources.map(|source| PollFd::new(source, PollFlags::POLLIN));
            let _interrupted_by_a_signal = poll(&mut sources, PollTimeout::NONE);
            let _silent = ear.read(&mut [0; 64]);
        }
    }

    /// Saves what was measured, gives the job's one message, and exits.
    fn end(&self, scene: &Scene) -> ! {
        let error = match (self.0.failure.get(), &scene.phase) {
            (Some(error), _) => scene.locate(error.clone()),
            (None, &Phase::Stopping { status, allowed }) => {
                say(&format!(
                    "MPI_Finalize has not returned in {}; the run was over, and is not affected",
                    humantime::format_duration(allowed)
                ));
                self.exit(status, true)
            }
            (None, _) => scene.stall(self.0.timeout),
        };
        let error = self.give_up(error);
        say(&format!("error: {error}"));
        self.exit(error.status(), true)
    }

    /// Every rank gets the signal, and a launcher kills the rest as soon as one has exited. So the
    /// others leave rank 0 time to save and speak, and it leaves them time to tidy up.
    fn stop(&self, rank: usize, error: Error, is_silent: bool) -> ! {
        let status = error.status();
        if rank == 0 {
            let error = self.give_up(error);
            if !is_silent {
                say(&format!("stopped: {error}"));
            }
            std::thread::sleep(TIDYING);
        }
        self.exit(status, rank == 0)
    }

    fn exit(&self, status: u8, ends_job: bool) -> ! {
        crate::transport::TRANSPORTS.iter().for_each(|kind| (kind.abandon)());
        if !ends_job {
            std::thread::sleep(FIRST_TURN);
        } else if let Some(hydra) = &self.0.hydra {
            hydra.abort(status);
        } else {
            leave_cleanup_to_child();
        }
        signal_hook::low_level::exit(status.into())
    }
}
