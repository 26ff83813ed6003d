//! The sizes up to which values take their compact forms.

use ruddle_types::list::ListLimit;
use ruddle_types::packed::PackLimits;
use ruddle_types::set::SetLimits;

use crate::Settings;

impl Settings {
    #[inline]
    pub fn hash_limits(&self) -> PackLimits {
        PackLimits { entries: self.hash_max_listpack_entries, item_len: self.hash_max_listpack_value }
    }

    #[inline]
    pub fn list_limit(&self) -> ListLimit {
        ListLimit { size: self.list_max_listpack_size, compress_depth: self.list_compress_depth }
    }

    #[inline]
    pub fn set_limits(&self) -> SetLimits {
        let packed = PackLimits { entries: self.set_max_listpack_entries, item_len: self.set_max_listpack_value };
        SetLimits { integers: self.set_max_intset_entries, packed }
    }

    #[inline]
    pub fn sorted_set_limits(&self) -> PackLimits {
        PackLimits { entries: self.zset_max_listpack_entries, item_len: self.zset_max_listpack_value }
    }
}
