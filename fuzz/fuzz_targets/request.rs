#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| modalgate_fuzz::invariants::request(input));
