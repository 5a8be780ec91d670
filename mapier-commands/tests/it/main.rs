//! One suite, run on each store against the sandbox over real sockets.
#![cfg(feature = "sqlite")]

/// Makes a test on each store of each `async fn(World)` named.
macro_rules! on_every_store {
    ($($test:ident),* $(,)?) => {
        on_every_store!(@ memory, Memory, [], $($test),*);
        on_every_store!(@ sqlite, Sqlite, [], $($test),*);
        #[cfg(feature = "postgres")]
        on_every_store!(@ postgres, Postgres, [ignore = "needs PostgreSQL"], $($test),*);
    };
    (@ $module:ident, $backend:ident, $attributes:tt, $($test:ident),*) => {
        mod $module {
            $(on_every_store!(@test $backend, $attributes, $test);)*
        }
    };
    (@test $backend:ident, [$($attribute:meta)?], $test:ident) => {
        #[tokio::test]
        $(#[$attribute])?
        async fn $test() {
            let world = crate::support::World::new(crate::support::Backend::$backend).await;
            crate::support::in_time(super::$test(world)).await;
        }
    };
}

mod faults;
mod floods;
mod keys;
mod locations;
mod opening;
#[cfg(all(feature = "postgres", unix))]
mod postgres_urls;
mod queues;
mod recovery;
mod sending;
mod support;
mod verdicts;
mod workers;
