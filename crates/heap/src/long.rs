//! A long string whose clones share it, so that changing one copies only the pages concerned.
//!
//! A block that is shared never changes. A clone keeps what is written to it in *patches*, which are copies of single
//! pages. When the last other owner of the block leaves, that owner folds the patches into the block, a few at a time.
//!
//! Parts of a patched string are read through the patches. Only [`LongBytes::whole`] needs one slice, and so it copies
//! a block that is still shared.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::{Mutex, MutexGuard};

use crate::{HeapBytes, Shared};

const PAGE: usize = 4096;

/// How many patches are folded in while a reader or writer may have to wait.
const FOLD_STEP: usize = 64;

/// It is empty once the string has become whole, or has been dropped.
type PatchedCell = Mutex<Option<Patched>>;

struct Block {
    bytes: HeapBytes,
    /// The strings that patch this block.
    patchers: Mutex<Vec<Weak<PatchedCell>>>,
}

impl Block {
    fn shared(bytes: HeapBytes) -> Shared<Self> {
        Shared::new(Self { bytes, patchers: Mutex::default() })
    }

    /// Gives up a share. If that leaves a patched string as the only owner, its patches are folded in.
    fn leave(block: Shared<Self>) {
        let patchers: Vec<_> = block.patchers.lock().iter().filter_map(Weak::upgrade).collect();
        drop(block);
        for cell in patchers {
            let mut patched = cell.lock();
            while patched.as_mut().is_some_and(|patched| patched.fold(FOLD_STEP) && !patched.patches.is_empty()) {
                MutexGuard::bump(&mut patched);
            }
        }
    }
}

#[derive(Clone)]
struct Patched {
    block: Shared<Block>,
    /// Whole pages, by number. What lies neither in a patch nor in the block is zero.
    patches: BTreeMap<usize, Shared<HeapBytes>>,
    len: usize,
}

/// The pages that a range touches, each with the part of it that the range covers.
fn pages(range: Range<usize>) -> impl Iterator<Item = (usize, Range<usize>)> {
    (range.start / PAGE..range.end.div_ceil(PAGE))
        .map(move |page| (page, range.start.saturating_sub(page * PAGE)..PAGE.min(range.end - page * PAGE)))
}

/// As much of a part of a page as `bytes` has.
fn part_of_page(bytes: &[u8], page: usize, part: Range<usize>) -> &[u8] {
    &bytes[bytes.len().min(page * PAGE + part.start)..bytes.len().min(page * PAGE + part.end)]
}

impl Patched {
    fn over(block: Shared<Block>) -> Self {
        Self { len: block.bytes.len(), block, patches: BTreeMap::new() }
    }

    fn register(self) -> Arc<PatchedCell> {
        let block = self.block.clone();
        let cell = Arc::new(Mutex::new(Some(self)));
        let mut patchers = block.patchers.lock();
        patchers.retain(|patcher| patcher.strong_count() > 0);
        patchers.push(Arc::downgrade(&cell));
        cell
    }

    fn read(&self, range: Range<usize>) -> Vec<u8> {
        let mut copy = Vec::with_capacity(range.len());
        for (page, part) in pages(range) {
            let end = copy.len() + part.len();
            match self.patches.get(&page) {
                Some(patch) => copy.extend_from_slice(&patch[part]),
                None => copy.extend_from_slice(part_of_page(&self.block.bytes, page, part)),
            }
            copy.resize(end, 0);
        }
        copy
    }

    fn write(&mut self, offset: usize, mut bytes: &[u8]) {
        self.len = self.len.max(offset + bytes.len());
        if bytes.is_empty() {
            return;
        }
        for (page, part) in pages(offset..offset + bytes.len()) {
            let patch = self.patches.entry(page).or_insert_with(|| {
                let mut copy = HeapBytes::stored(part_of_page(&self.block.bytes, page, 0..PAGE), PAGE);
                copy.pad_to(PAGE);
                Shared::new(copy)
            });
            let (here, rest) = bytes.split_at(part.len());
            patch.make_mut()[part].copy_from_slice(here);
            bytes = rest;
        }
    }

    /// Moves up to `most` patches into the block. Returns false if the block is still shared.
    fn fold(&mut self, most: usize) -> bool {
        let Some(block) = self.block.get_mut() else { return false };
        block.bytes.pad_to(self.len);
        for _ in 0..most {
            let Some((page, patch)) = self.patches.pop_first() else { break };
            let target = &mut block.bytes[page * PAGE..self.len.min((page + 1) * PAGE)];
            target.copy_from_slice(&patch[..target.len()]);
        }
        true
    }

    /// A block of its own, with all patches folded in.
    fn into_own_block(mut self) -> Shared<Block> {
        if self.block.get_mut().is_none() {
            let copy = Block::shared(HeapBytes::stored(&self.block.bytes, crate::usable_size(self.len.max(1))));
            Block::leave(std::mem::replace(&mut self.block, copy));
        }
        self.fold(usize::MAX);
        self.block
    }
}

/// See the [module](self).
pub struct LongBytes {
    /// While this is unset, `patched` has the contents.
    whole: OnceLock<Shared<Block>>,
    patched: Option<Arc<PatchedCell>>,
    len: usize,
}

impl LongBytes {
    pub fn new(bytes: HeapBytes) -> Self {
        Self { len: bytes.len(), whole: Block::shared(bytes).into(), patched: None }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    fn take_patched(&self) -> Option<Patched> {
        self.patched.as_ref()?.lock().take()
    }

    fn block(&self) -> &Shared<Block> {
        self.whole.get_or_init(|| self.take_patched().expect("a string is whole or patched").into_own_block())
    }

    /// All bytes as one slice. If the string is patched and its block is still shared, that takes a copy.
    pub fn whole(&self) -> &[u8] {
        &self.block().bytes
    }

    /// The bytes in `range`, which lies within the string. At most those are copied.
    pub fn part(&self, range: Range<usize>) -> Cow<'_, [u8]> {
        assert!(range.start <= range.end && range.end <= self.len);
        if let Some(cell) = self.patched.as_ref().filter(|_| self.whole.get().is_none())
            && let Some(patched) = &mut *cell.lock()
            && !(patched.patches.is_empty() && patched.fold(0))
        {
            return Cow::Owned(patched.read(range));
        }
        Cow::Borrowed(&self.whole()[range])
    }

    /// Writes `bytes` at `offset`, padding with zeros up to there.
    pub fn write_at(&mut self, offset: usize, bytes: &[u8]) {
        let end = offset + bytes.len();
        if self.whole.get_mut().is_some_and(|block| block.get_mut().is_none()) {
            self.patched = self.whole.take().map(|block| Patched::over(block).register());
        }
        if let Some(cell) = &self.patched
            && let Some(patched) = &mut *cell.lock()
            && !(patched.fold(FOLD_STEP) && patched.patches.is_empty())
        {
            patched.write(offset, bytes);
            self.len = patched.len;
            return;
        }
        self.whole_mut(end)[offset..end].copy_from_slice(bytes);
    }

    /// All bytes, in a block that nobody shares, after padding them with zeros to at least `min_len`.
    pub fn whole_mut(&mut self, min_len: usize) -> &mut [u8] {
        if self.whole.get_mut().is_none_or(|block| block.get_mut().is_none()) {
            let patched = self.whole.take().map(Patched::over).or_else(|| self.take_patched());
            self.whole = patched.expect("a string is whole or patched").into_own_block().into();
        }
        (self.patched, self.len) = (None, self.len.max(min_len));
        let block = self.whole.get_mut().and_then(Shared::get_mut).expect("the block is ours alone");
        block.bytes.pad_to(min_len);
        &mut block.bytes
    }
}

impl Clone for LongBytes {
    fn clone(&self) -> Self {
        let patched = self.patched.as_ref().and_then(|cell| cell.lock().clone());
        let patched = patched.unwrap_or_else(|| Patched::over(self.block().clone()));
        Self { whole: OnceLock::new(), patched: Some(patched.register()), len: self.len }
    }
}

impl Drop for LongBytes {
    fn drop(&mut self) {
        if let Some(block) = self.whole.take().or_else(|| self.take_patched().map(|patched| patched.block)) {
            Block::leave(block);
        }
    }
}
