//! The system calls that the standard library lacks.

#![allow(unsafe_code, reason = "this module calls the OS")]

use std::ffi::{CStr, CString};
use std::fs::OpenOptions;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::time::{SystemTime, UNIX_EPOCH};

use ruddle_config::{LogLevel, SyslogFacility};

pub enum Side {
    Parent,
    Child,
}

/// Forks. The child leads a new session, without a terminal. To be called before any thread is started.
pub fn fork_new_session() -> io::Result<Side> {
    // SAFETY: the process has one thread, so the child inherits no lock that another thread holds.
    if check(unsafe { libc::fork() })? != 0 {
        return Ok(Side::Parent);
    }
    // SAFETY: the call takes no pointers.
    check(unsafe { libc::setsid() })?;
    Ok(Side::Child)
}

pub fn discard_standard_streams() -> io::Result<()> {
    let null = OpenOptions::new().read(true).write(true).open("/dev/null")?;
    for stream in [libc::STDIN_FILENO, libc::STDOUT_FILENO, libc::STDERR_FILENO] {
        // SAFETY: both descriptors are open, and `stream` stays open for whoever uses it.
        check(unsafe { libc::dup2(null.as_raw_fd(), stream) })?;
    }
    Ok(())
}

pub fn open_syslog(name: CString, facility: SyslogFacility) {
    let facility = match facility {
        SyslogFacility::User => libc::LOG_USER,
        SyslogFacility::Daemon => libc::LOG_DAEMON,
        local => libc::LOG_LOCAL0 + local as libc::c_int * (libc::LOG_LOCAL1 - libc::LOG_LOCAL0),
    };
    // SAFETY: the C library keeps the pointer, and the string is never freed.
    unsafe { libc::openlog(name.into_raw(), libc::LOG_PID, facility) }
}

pub fn syslog(level: LogLevel, message: &CStr) {
    let priority = match level {
        LogLevel::Debug => libc::LOG_DEBUG,
        LogLevel::Verbose => libc::LOG_INFO,
        LogLevel::Notice => libc::LOG_NOTICE,
        LogLevel::Warning | LogLevel::Nothing => libc::LOG_WARNING,
    };
    // SAFETY: the format takes one string, and both end in a zero byte.
    unsafe { libc::syslog(priority, c"%s".as_ptr(), message.as_ptr()) }
}

/// Like `25 Dec 2026 20:36:04.048`, in the local time zone.
pub fn local_time(time: SystemTime) -> String {
    const MONTHS: [&str; 12] = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];
    let (parts, ms) = local_parts(time);
    let libc::tm { tm_mday: day, tm_hour: hour, tm_min: minute, tm_sec: second, .. } = parts;
    let (month, year) = (MONTHS[parts.tm_mon as usize], parts.tm_year + 1900);
    format!("{day:02} {month} {year} {hour:02}:{minute:02}:{second:02}.{ms:03}")
}

/// Like `2026-12-25T20:36:04.048+01:00`.
pub fn iso_time(time: SystemTime) -> String {
    let (parts, ms) = local_parts(time);
    let libc::tm { tm_mday: day, tm_hour: hour, tm_min: minute, tm_sec: second, tm_gmtoff: offset, .. } = parts;
    let (month, year) = (parts.tm_mon + 1, parts.tm_year + 1900);
    let zone =
        format!("{}{:02}:{:02}", if offset < 0 { '-' } else { '+' }, offset.abs() / 3600, offset.abs() / 60 % 60);
    format!("{year}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}.{ms:03}{zone}")
}

/// With the milliseconds.
fn local_parts(time: SystemTime) -> (libc::tm, u32) {
    let since_epoch = time.duration_since(UNIX_EPOCH).unwrap_or_default();
    let mut parts = MaybeUninit::<libc::tm>::zeroed();
    // SAFETY: both pointers are valid for the call, and a `tm` is valid whether it was filled in or is still zero.
    let parts = unsafe {
        libc::localtime_r(&(since_epoch.as_secs() as _), parts.as_mut_ptr());
        parts.assume_init()
    };
    (parts, since_epoch.subsec_millis())
}

fn check(result: libc::c_int) -> io::Result<libc::c_int> {
    if result == -1 { Err(io::Error::last_os_error()) } else { Ok(result) }
}
