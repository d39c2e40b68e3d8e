//! Ctrl-C and progress while the interpreter is released.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::thread::{self, ThreadId};
use std::time::Instant;

use pyo3::prelude::*;
use shrinkage::Monitor;

/// Milliseconds between visits to the interpreter.
const PERIOD: u64 = 40;

/// Now and then, on the calling thread, handles signals and calls `tick` with the number of finished points.
/// An exception from either stops the fit.
pub struct Watch {
    caller: ThreadId,
    start: Instant,
    due: AtomicU64,
    finished: AtomicUsize,
    tick: Option<Py<PyAny>>,
    pub raised: OnceLock<PyErr>,
}

impl Watch {
    pub fn new(tick: Option<Py<PyAny>>) -> Self {
        let (caller, start) = (thread::current().id(), Instant::now());
        Self { caller, start, due: PERIOD.into(), finished: 0.into(), tick, raised: OnceLock::new() }
    }

    fn now(&self) -> u64 {
        self.start.elapsed().as_millis() as u64
    }
}

impl Monitor for Watch {
    fn interrupted(&self) -> bool {
        if self.now() < self.due.load(Ordering::Relaxed) || thread::current().id() != self.caller {
            return false;
        }
        let outcome = Python::attach(|py| {
            py.check_signals()?;
            self.tick
                .as_ref()
                .map(|tick| tick.call1(py, (self.finished.load(Ordering::Relaxed),)))
                .transpose()
                .map(drop)
        });
        self.due.store(self.now() + PERIOD, Ordering::Relaxed);
        outcome.map_err(|error| self.raised.set(error)).is_err()
    }

    fn finished_point(&self) {
        self.finished.fetch_add(1, Ordering::Relaxed);
    }
}
