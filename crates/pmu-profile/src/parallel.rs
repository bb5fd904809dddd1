//! Doing independent pieces of work on all CPUs.

use std::sync::Mutex;

pub(crate) fn threads() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from).min(16)
}

/// The results of `work` for each item, in their order.
pub(crate) fn map<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let mut results: Vec<_> = items.iter().map(|_| None).collect();
    let queue = Mutex::new(items.iter().zip(&mut results));
    let next = || queue.lock().ok()?.next();
    let worker = || {
        while let Some((item, result)) = next() {
            *result = Some(work(item));
        }
    };
    std::thread::scope(|scope| {
        for _ in 1..items.len().min(threads()) {
            // Without another thread, this one does it all.
            let _ = std::thread::Builder::new().stack_size(8 << 20).spawn_scoped(scope, worker);
        }
        worker();
    });
    results.into_iter().flatten().collect()
}
