//! Visits the folders of a tree on several threads.

use std::sync::{Condvar, LazyLock, Mutex, MutexGuard, PoisonError};
use std::thread;

/// More threads would only wait on the file system's locks.
const MAX_THREADS: usize = 8;

static THREADS: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS));

struct State<T, R, E> {
    waiting: Vec<T>,
    busy: usize,
    results: Result<Vec<R>, E>,
}

/// `visit` pushes the tasks that it finds. A task's result comes before those of the tasks that it
/// found. The first error ends the walk.
pub fn walk<T: Send, R: Send, E: Send>(
    first: T,
    visit: impl Fn(T, &mut Vec<T>) -> Result<R, E> + Sync,
) -> Result<Vec<R>, E> {
    let mut waiting = Vec::new();
    let results = vec![visit(first, &mut waiting)?];
    let helpers = if waiting.is_empty() { 0 } else { *THREADS - 1 };
    let state = Mutex::new(State { waiting, busy: 0, results: Ok(results) });
    let changed = Condvar::new();
    let work = || work(&state, &changed, &visit);
    thread::scope(|scope| {
        // If a thread cannot be started, the others do its share.
        (0..helpers).for_each(|_| drop(thread::Builder::new().spawn_scoped(scope, work)));
        work();
    });
    state.into_inner().unwrap_or_else(PoisonError::into_inner).results
}

fn work<T, R, E>(state: &Mutex<State<T, R, E>>, changed: &Condvar, visit: &impl Fn(T, &mut Vec<T>) -> Result<R, E>) {
    let mut guard = lock(state);
    while guard.results.is_ok() {
        let Some(task) = guard.waiting.pop() else {
            if guard.busy == 0 {
                return;
            }
            guard = changed.wait(guard).unwrap_or_else(PoisonError::into_inner);
            continue;
        };
        guard.busy += 1;
        drop(guard);
        let mut found = Vec::new();
        let result = visit(task, &mut found);
        guard = lock(state);
        guard.busy -= 1;
        guard.waiting.append(&mut found);
        match (result, &mut guard.results) {
            (Ok(result), Ok(results)) => results.push(result),
            (Err(error), results @ Ok(_)) => *results = Err(error),
            (_, Err(_)) => {}
        }
        changed.notify_all();
    }
}

fn lock<S>(state: &Mutex<S>) -> MutexGuard<'_, S> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}
