use std::fmt;

use crate::Verdict;

/// Defines an enum over a list that Mapier may extend, with each wire name written once.
macro_rules! extensible_enum {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $wire:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $name<'a> {
            $($(#[$variant_doc])* $variant,)*
            /// A value that this version does not know. It never means success.
            Other(&'a str),
        }

        impl<'a> $name<'a> {
            /// The value as Mapier writes it.
            pub const fn as_str(self) -> &'a str {
                match self {
                    $(Self::$variant => $wire,)*
                    Self::Other(value) => value,
                }
            }
        }

        impl<'a> From<&'a str> for $name<'a> {
            #[inline]
            fn from(value: &'a str) -> Self {
                match value {
                    $($wire => Self::$variant,)*
                    _ => Self::Other(value),
                }
            }
        }

        impl fmt::Display for $name<'_> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.as_str())
            }
        }
    };
}

extensible_enum! {
    /// The terminal status of a command.
    Status {
        /// It took effect, or found that nothing needed changing.
        Succeeded = "succeeded",
        /// It definitely did not happen.
        Failed = "failed",
        /// It was not dispatched before its deadline.
        Expired = "expired",
        /// Something outside the integration stopped it.
        Cancelled = "cancelled",
        /// The transport took it and lost certainty.
        Ambiguous = "ambiguous",
        /// The transport took it and could not prove what it changed.
        NoEffect = "no_effect",
    }
}

impl Status<'_> {
    /// What this status proves.
    pub const fn verdict(self) -> Verdict {
        match self {
            Self::Succeeded => Verdict::Done,
            Self::Failed | Self::Expired | Self::Cancelled => Verdict::NotDone,
            Self::Ambiguous | Self::NoEffect | Self::Other(_) => Verdict::Unknown,
        }
    }
}

extensible_enum! {
    /// Why a command did not succeed.
    ErrorCode {
        /// Sending is paused for now.
        OutboundPaused = "outbound_paused",
        /// The request's target is wrong.
        InvalidTarget = "invalid_target",
        /// The line cannot do what was asked.
        CapabilityNotNegotiated = "capability_not_negotiated",
        /// An operator stopped the command.
        OperatorCancelled = "operator_cancelled",
        /// Nothing confirmed that the message went out.
        OutboundEchoUnconfirmed = "outbound_echo_unconfirmed",
        /// The answer of Mapier's own gateway to the phone was lost.
        GatewayResponseLost = "gateway_response_lost",
        /// Mapier's own gateway to the phone did not answer in time.
        GatewayTimeout = "gateway_timeout",
    }
}
