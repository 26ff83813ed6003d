//! Requests that outlive the buffer they arrived in.

use smallvec::SmallVec;

use super::Spec;

pub struct Request {
    pub spec: &'static Spec,
    bytes: Box<[u8]>,
    ends: SmallVec<[usize; 4]>,
}

impl Request {
    pub fn new(spec: &'static Spec, args: &[impl AsRef<[u8]>]) -> Self {
        let mut bytes = Vec::with_capacity(args.iter().map(|arg| arg.as_ref().len()).sum());
        let mut ends = SmallVec::with_capacity(args.len());
        for arg in args {
            bytes.extend_from_slice(arg.as_ref());
            ends.push(bytes.len());
        }
        Self { spec, ends, bytes: bytes.into() }
    }

    pub fn args(&self) -> SmallVec<[&[u8]; 8]> {
        let (mut args, mut start) = (SmallVec::with_capacity(self.ends.len()), 0);
        for &end in &self.ends {
            args.push(&self.bytes[start..end]);
            start = end;
        }
        args
    }

    /// Roughly the memory that it takes.
    pub fn size(&self) -> usize {
        size_of::<Self>() + self.bytes.len() + size_of_val(&*self.ends)
    }
}
