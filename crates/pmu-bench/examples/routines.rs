//! A sum, a copy and a branchy search, each at three sizes.
//!
//! Usage: `cargo run --release --example routines -- [--bundle NAME] [--filter TEXT] [--help]`

use std::cmp::Ordering;
use std::hint::black_box;
use std::process::ExitCode;

use pmu_bench::Suite;

const SIZES: [u32; 3] = [1 << 8, 1 << 14, 1 << 20];
const SEARCHES: u32 = 4096;

fn search(sorted: &[u32], key: u32) -> bool {
    let (mut low, mut high) = (0, sorted.len());
    while low < high {
        let middle = low.midpoint(high);
        match sorted[middle].cmp(&key) {
            Ordering::Less => low = middle + 1,
            Ordering::Greater => high = middle,
            Ordering::Equal => return true,
        }
    }
    false
}

fn main() -> ExitCode {
    let arrays = SIZES.map(|size| (0..size).collect::<Vec<_>>());
    let mut suite = Suite::new();
    for array in &arrays {
        let sum = move || black_box(array).iter().copied().fold(0, u32::wrapping_add);
        suite.add(format!("sum/{}", array.len()), array.len() as u64, sum);
    }
    for array in &arrays {
        let mut target = array.clone();
        let copy = move || black_box(&mut target).copy_from_slice(black_box(array));
        suite.add(format!("copy/{}", array.len()), array.len() as u64, copy);
    }
    for array in &arrays {
        // New keys in every call, or the branch predictor would learn them.
        let mut state = 1u32;
        let mut key = move || {
            state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            (state >> 12) & (array.len() as u32 - 1)
        };
        let searches = move || (0..SEARCHES).filter(|_| search(black_box(array), key())).count();
        suite.add(format!("search/{}", array.len()), SEARCHES.into(), searches);
    }
    suite.main()
}
