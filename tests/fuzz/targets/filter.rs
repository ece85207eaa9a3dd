#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| brainlake_fuzz::filter(input));
