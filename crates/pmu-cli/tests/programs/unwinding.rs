//! A program that catches panics, with functions that fault three times.

use std::hint::black_box;

mod shop {
    #[inline(never)]
    pub fn sell(pages: &mut [u8], panics: bool) {
        (1..=3).for_each(|page| *std::hint::black_box(&mut pages[page << 16]) = 1);
        if panics {
            std::panic::resume_unwind(Box::new(()));
        }
    }

    #[inline(never)]
    pub fn forward(to: fn()) {
        to();
    }
}

fn main() {
    let mut caught = 0;
    for round in 0..10 {
        let pages = vec![0; 4 << 16].leak();
        let sell = std::panic::AssertUnwindSafe(|| shop::sell(pages, black_box(round % 5 == 0)));
        caught += i32::from(std::panic::catch_unwind(sell).is_err());
        shop::forward(black_box(|| ()));
    }
    println!("caught {caught}");
}
