//! Preloaded into a server, this makes each sync take a second. Nothing is really synced.

use std::ffi::c_int;
use std::time::Duration;

#[unsafe(no_mangle)]
extern "C" fn fsync(_file: c_int) -> c_int {
    std::thread::sleep(Duration::from_secs(1));
    0
}

#[unsafe(no_mangle)]
extern "C" fn fdatasync(file: c_int) -> c_int {
    fsync(file)
}
