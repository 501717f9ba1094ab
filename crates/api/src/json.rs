//! Messages as JSON, derived from the proto: its field names, every zero printed, and `null` for
//! an optional value that is absent.

use std::error::Error;
use std::sync::LazyLock;

use prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage, Kind, MessageDescriptor, SerializeOptions};
use serde_json::Value;

static POOL: LazyLock<DescriptorPool> =
    LazyLock::new(|| DescriptorPool::decode(crate::DESCRIPTORS).unwrap_or_default());

type Converted<T> = Result<T, Box<dyn Error + Send + Sync>>;

pub fn descriptors() -> &'static DescriptorPool {
    &POOL
}

fn descriptor_of<M>() -> Converted<MessageDescriptor> {
    let name = std::any::type_name::<M>().rsplit("::").next().unwrap_or_default();
    let descriptor = POOL.get_message_by_name(&format!("gpuledger.v1.{name}"));
    descriptor.ok_or_else(|| format!("{name} is not in the API").into())
}

/// `message` must be one of `gpuledger.v1`.
pub fn to_json<M: Message>(message: &M) -> Converted<Value> {
    encoded_to_json(&descriptor_of::<M>()?, &message.encode_to_vec())
}

pub fn encoded_to_json(descriptor: &MessageDescriptor, encoded: &[u8]) -> Converted<Value> {
    let dynamic = DynamicMessage::decode(descriptor.clone(), encoded)?;
    let options = SerializeOptions::new().use_proto_field_name(true).skip_default_fields(false);
    let mut json = dynamic.serialize_with_options(serde_json::value::Serializer, &options)?;
    show_absent(&mut json, descriptor);
    Ok(json)
}

/// A field that the message does not have is an error.
pub fn from_json<M: Message + Default>(json: &[u8]) -> Converted<M> {
    Ok(M::decode(json_to_encoded(descriptor_of::<M>()?, json)?.as_slice())?)
}

pub fn json_to_encoded(descriptor: MessageDescriptor, json: &[u8]) -> Converted<Vec<u8>> {
    let mut reader = serde_json::Deserializer::from_slice(json);
    let message = DynamicMessage::deserialize(descriptor, &mut reader)?;
    reader.end()?;
    Ok(message.encode_to_vec())
}

/// Puts the fields in the order of the proto, with `null` for those that are absent. The alternatives of a
/// `oneof` that were not chosen stay out.
fn show_absent(json: &mut Value, descriptor: &MessageDescriptor) {
    let Value::Object(object) = json else { return };
    let mut given = std::mem::take(object);
    for field in descriptor.fields() {
        let is_alternative = field.containing_oneof().is_some_and(|oneof| !oneof.is_synthetic());
        let mut value = match given.remove(field.name()) {
            Some(value) => value,
            None if is_alternative => continue,
            None => Value::Null,
        };
        match (field.kind(), &mut value) {
            (Kind::Message(_), _) if field.is_map() => {}
            (Kind::Message(inner), Value::Array(items)) => {
                for item in items {
                    show_absent(item, &inner);
                }
            }
            (Kind::Message(inner), value) => show_absent(value, &inner),
            _ => {}
        }
        object.insert(field.name().to_owned(), value);
    }
}
