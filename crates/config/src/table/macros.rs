//! The macros in which the lists are written.

macro_rules! row {
    ($name:literal $(| $old:literal)*: $syntax:expr, $default:literal, $access:ident, $effect:expr) => {
        $crate::table::directive::Directive {
            name: $name,
            old_names: &[$($old),*],
            syntax: $syntax,
            default: $default,
            access: $crate::table::directive::Access::$access,
            effect: $effect,
        }
    };
}
pub(super) use row;

/// Makes `Settings`, its defaults and `LIVE` from one list.
macro_rules! settings {
    ($(
        $(#[doc = $summary:literal])+
        $field:ident: $type:ty = $($name:literal)|+: $syntax:expr, $default:literal, $access:ident;
    )+) => {
        /// The configuration of one server.
        #[derive(Clone, Debug, PartialEq)]
        pub struct Settings {
            $($(#[doc = $summary])+ pub $field: $type,)+
            pub unused: $crate::table::Unused,
        }

        impl Default for Settings {
            fn default() -> Self {
                let mut settings = Settings { $($field: Default::default(),)+ unused: $crate::table::Unused::default() };
                for directive in LIVE {
                    // Only `dir` can fail, if the working directory is gone. It then stays empty, which means the same.
                    let _ = directive.assign_text(&mut settings, directive.default.as_bytes());
                }
                settings
            }
        }

        pub(crate) static LIVE: &[$crate::table::directive::Directive] = &[$(
            $crate::table::row!($($name)|+: $syntax, $default, $access, $crate::table::directive::Effect::Live {
                summary: concat!($($summary),+),
                field: |settings| &settings.$field,
                field_mut: |settings| &mut settings.$field,
            })
        ),+];
    };
}
pub(super) use settings;
