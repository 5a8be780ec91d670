//! One update or notification, as borrowed pieces of its JSON.
//!
//! Each part is filled in place, which is faster than returning it by value, as derived code does.

use std::borrow::Cow;

use serde::de::{DeserializeSeed, IgnoredAny, MapAccess};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use smallvec::SmallVec;

use super::json::{AnyJson, Members, Object, Text};

pub(super) const ITEM_REFERENCE: &str = "itemReference";

#[derive(Default)]
pub(super) struct Element<'a> {
    pub(super) item: Item<'a>,
    pub(super) conditions: Conditions<'a>,
    /// In a notification alone.
    pub(super) attribute: AnyJson<'a>,
}

#[derive(Default)]
pub(super) struct Item<'a> {
    pub(super) id: Option<Cow<'a, str>>,
    pub(super) reference: Option<&'a RawValue>,
    pub(super) values: SmallVec<[(Cow<'a, str>, &'a RawValue); 1]>,
}

#[derive(Default)]
pub(super) struct Conditions<'a>(pub(super) SmallVec<[(Cow<'a, str>, Condition<'a>); 1]>);

#[derive(Default)]
pub(super) struct Condition<'a> {
    pub(super) reliability: Option<Cow<'a, str>>,
    pub(super) priority: Option<Cow<'a, str>>,
    pub(super) status: AnyJson<'a>,
    pub(super) error: AnyJson<'a>,
}

impl<'de> Deserialize<'de> for Element<'de> {
    #[inline]
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut element = Self::default();
        Object(&mut element).deserialize(deserializer)?;
        Ok(element)
    }
}

impl<'de> Members<'de> for Element<'de> {
    #[inline]
    fn member<A: MapAccess<'de>>(
        &mut self,
        key: Cow<'de, str>,
        map: &mut A,
    ) -> Result<(), A::Error> {
        match &*key {
            "item" => map.next_value_seed(Object(&mut self.item))?,
            "condition" => map.next_value_seed(Object(&mut self.conditions))?,
            "attribute" => self.attribute = map.next_value()?,
            _ => _ = map.next_value::<IgnoredAny>()?,
        }
        Ok(())
    }
}

impl<'de> Members<'de> for Item<'de> {
    #[inline]
    fn member<A: MapAccess<'de>>(
        &mut self,
        key: Cow<'de, str>,
        map: &mut A,
    ) -> Result<(), A::Error> {
        match &*key {
            "id" => map.next_value_seed(Text(&mut self.id))?,
            ITEM_REFERENCE => self.reference = Some(map.next_value()?),
            _ => self.values.push((key, map.next_value()?)),
        }
        Ok(())
    }
}

impl<'de> Members<'de> for Conditions<'de> {
    #[inline]
    fn member<A: MapAccess<'de>>(
        &mut self,
        key: Cow<'de, str>,
        map: &mut A,
    ) -> Result<(), A::Error> {
        let mut condition = Condition::default();
        map.next_value_seed(Object(&mut condition))?;
        self.0.push((key, condition));
        Ok(())
    }
}

impl<'de> Members<'de> for Condition<'de> {
    #[inline]
    fn member<A: MapAccess<'de>>(
        &mut self,
        key: Cow<'de, str>,
        map: &mut A,
    ) -> Result<(), A::Error> {
        match &*key {
            "reliability" => map.next_value_seed(Text(&mut self.reliability))?,
            "priority" => map.next_value_seed(Text(&mut self.priority))?,
            "status" => self.status = map.next_value()?,
            "error" => self.error = map.next_value()?,
            _ => _ = map.next_value::<IgnoredAny>()?,
        }
        Ok(())
    }
}
