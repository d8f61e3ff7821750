// Waits below an inlined function.
mod shop {
    #[inline(always)]
    fn rest() {
        std::thread::sleep(std::time::Duration::from_millis(2));
    }

    #[inline(never)]
    pub fn serve() {
        for _ in 0..u32::MAX {
            rest();
        }
    }
}

fn main() {
    println!("{{\"event\":\"ready\"}}");
    shop::serve();
    // Without work after the call, some compilers jump to it, and main leaves the stack.
    println!("{{\"event\":\"done\"}}");
}
