//! Rank 0's record, which the watchdog can save if the run ends badly.

use std::sync::{Mutex, MutexGuard, PoisonError, TryLockError};
use std::time::{Duration, Instant};

use crate::record::Record;
use crate::report::output::{Format, Output};
use crate::{Error, Result};

const SAVE_EVERY: Duration = Duration::from_secs(1);

pub(crate) struct Journal {
    state: Mutex<State>,
    outputs: Vec<(Format, Output)>,
}

struct State {
    record: Record,
    /// Whether this run has added a result. Until then, only the JUnit file is replaced.
    has_news: bool,
    /// Where the record is while it has none.
    aside: Option<Output>,
    is_saved: bool,
    is_closed: bool,
    /// When the last save began, and what it took.
    last_save: Option<(Instant, Duration)>,
}

impl Journal {
    pub fn new(record: Record, outputs: Vec<(Format, Output)>) -> Self {
        let state = State {
            record,
            has_news: false,
            aside: None,
            is_saved: false,
            is_closed: false,
            last_save: None,
        };
        Self { state: Mutex::new(state), outputs }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn read<T>(&self, look: impl FnOnce(&Record) -> T) -> T {
        look(&self.state().record)
    }

    /// Makes the JUnit file say that this run has not ended, so that a kill cannot leave a pass.
    pub fn withdraw_verdict(&self) -> Result<()> {
        self.write(&self.state().record, |format, it| {
            format == Format::Junit && it.file().is_some()
        })
    }

    /// Changes the record for the next save.
    pub fn amend(&self, change: impl FnOnce(&mut Record)) {
        change(&mut self.state().record);
    }

    /// Changes the record, and saves it if that is due or it `is_urgent`. Call it between samples.
    pub fn update(
        &self,
        is_urgent: bool,
        change: impl FnOnce(&mut Record) -> Result<()>,
    ) -> Result<()> {
        let mut state = self.state();
        change(&mut state.record)?;
        state.has_news |= state.record.results.last().is_some_and(|last| last.skipped.is_none());
        state.is_saved &= !state.has_news;
        let start = Instant::now();
        // A very large record is saved less often, so that saving never dominates the run.
        let least = if is_urgent { Duration::ZERO } else { SAVE_EVERY };
        if state.has_news
            && state.last_save.is_none_or(|(then, took)| start >= then + least.max(10 * took))
        {
            self.save(&mut state)?;
            state.last_save = Some((start, start.elapsed()));
        }
        Ok(())
    }

    /// Saves what has not been saved, unless another thread is at it. The next update will hear of
    /// whatever goes wrong here.
    pub fn save_if_free(&self) {
        if let Some(mut state) =
            self.state.try_lock().ok().filter(|it| !it.is_saved && !it.is_closed)
        {
            let _ = self.save(&mut state);
        }
    }

    fn save(&self, state: &mut State) -> Result<()> {
        state.is_saved = true;
        if !state.has_news {
            return self.set_aside(state);
        }
        state.aside.take().into_iter().for_each(Output::remove);
        self.write(&state.record, |format, it| format.follows_the_run() && it.file().is_some())
    }

    /// A record without figures must not replace one with.
    fn set_aside(&self, state: &mut State) -> Result<()> {
        let Some(json) = self.json().filter(|json| json.file().is_some()) else { return Ok(()) };
        let aside = state.aside.take().map_or_else(|| json.for_failure(), Ok)?;
        state.aside.insert(aside).write(|to| Format::Json.write(&state.record, to))
    }

    fn json(&self) -> Option<&Output> {
        self.outputs.iter().find(|(format, _)| *format == Format::Json).map(|(_, output)| output)
    }

    /// One output that fails does not keep the others from being written.
    fn write(&self, record: &Record, wanted: impl Fn(Format, &Output) -> bool) -> Result<()> {
        let outputs = self.outputs.iter().filter(|(format, output)| wanted(*format, output));
        outputs
            .map(|(format, output)| output.write(|to| format.write(record, to)))
            .fold(Ok(()), Result::and)
    }

    /// Writes every output of a run that has ended well.
    pub fn close(&self) -> Result<()> {
        let mut state = self.state();
        state.aside.take().into_iter().for_each(Output::remove);
        state.record.complete = true;
        let written = self.write(&state.record, |_, _| true);
        (state.is_closed, state.record.complete) = (written.is_ok(), written.is_ok());
        written
    }

    /// Writes what a run that ends in `error` should leave, and adds to the error where that is.
    pub fn fail(&self, error: Error) -> Error {
        // The main thread may be saving, or may have panicked while it held the lock.
        let state = (0..500).find_map(|_| match self.state.try_lock() {
            Ok(state) => Some(state),
            Err(TryLockError::Poisoned(state)) => Some(state.into_inner()),
            Err(TryLockError::WouldBlock) => {
                std::thread::sleep(Duration::from_millis(1));
                None
            }
        });
        let Some(mut state) = state else {
            return error.and("The outputs were in use, and hold only what was saved before");
        };
        if std::mem::replace(&mut state.is_closed, true) {
            return error;
        }
        state.record.error = Some(error.to_string());
        match self.save_failure(&mut state, matches!(error, Error::Failed(_) | Error::Link(_))) {
            Ok(None) => error,
            Ok(Some(place)) => error.and(place),
            Err(why) if error.to_string().contains(&why.to_string()) => error,
            Err(why) => error.and(format!("The last save failed too: {why}")),
        }
    }

    /// A request that was refused before it `has_run` leaves no record.
    fn save_failure(&self, state: &mut State, has_run: bool) -> Result<Option<String>> {
        let is_free = |json: &Output| json.file().is_none_or(|path| !path.exists());
        let goes_aside = has_run && !state.has_news && !self.json().is_some_and(is_free);
        let has_record = has_run || state.has_news;
        if !goes_aside {
            state.aside.take().into_iter().for_each(Output::remove);
        }
        let written = self.write(&state.record, |format, _| match format {
            Format::Junit => true,
            Format::Json => has_record && !goes_aside,
            Format::Csv | Format::Html => state.has_news,
        });
        written.and(if goes_aside { self.set_aside(state) } else { Ok(()) })?;
        Ok(match state.has_news {
            true => {
                self.outputs.first().map(|(_, it)| format!("What was measured is in {}", it.name()))
            }
            false => state
                .aside
                .as_ref()
                .or(self.json().filter(|_| has_record))
                .map(|it| format!("The record is in {}", it.name())),
        })
    }
}
