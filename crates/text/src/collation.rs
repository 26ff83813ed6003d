//! The order of texts in a locale, which the C library knows.

#![allow(unsafe_code, reason = "this module calls the C library")]

use std::ffi::CString;
use std::ptr;

use crate::until_nul;

#[derive(Debug)]
pub struct Collation(libc::locale_t);

// SAFETY: a locale does not change once it is made, and POSIX lets any number of threads use one.
unsafe impl Send for Collation {}
// SAFETY: as above.
unsafe impl Sync for Collation {}

impl Collation {
    /// `None` if the system has no such locale.
    pub fn named(name: &[u8]) -> Option<Self> {
        let name = CString::new(name).ok()?;
        // SAFETY: the name ends in a zero byte, and a null base asks for a new locale.
        let locale = unsafe { libc::newlocale(libc::LC_COLLATE_MASK, name.as_ptr(), ptr::null_mut()) };
        (!locale.is_null()).then(|| Self(locale))
    }

    /// Bytes that compare as the text does in this locale. The text ends at its first NUL.
    pub fn key(&self, text: &[u8]) -> Vec<u8> {
        let text = [until_nul(text), &[0]].concat();
        // SAFETY: the text ends in a zero byte, and the first call, which writes nothing, says how much room the second
        // needs. The thread has its own locale back before this one can be freed.
        unsafe {
            let outer = libc::uselocale(self.0);
            let mut key = vec![0u8; libc::strxfrm(ptr::null_mut(), text.as_ptr().cast(), 0) + 1];
            libc::strxfrm(key.as_mut_ptr().cast(), text.as_ptr().cast(), key.len());
            libc::uselocale(outer);
            key
        }
    }
}

impl Drop for Collation {
    fn drop(&mut self) {
        // SAFETY: it came from `newlocale`, and no thread is using it.
        unsafe { libc::freelocale(self.0) };
    }
}
