//! The page of the API, from the descriptors of the protos and their comments.

use gpuledger_api::json::descriptors;
use gpuledger_api::v1::ledger_service_server::SERVICE_NAME;
use prost_reflect::{EnumDescriptor, FieldDescriptor, FileDescriptor, Kind, MessageDescriptor};

use super::{check_page, link_to, page, table};

#[test]
fn the_api_page_matches_the_protos() {
    check_page("docs/reference/api.md", &api_page());
}

/// Where a descriptor keeps the comment before a file's `syntax` line: its title and introduction.
const FILE_COMMENT_PATH: [i32; 1] = [12];

/// The comment before the item at a descriptor's `path`, or nothing.
fn comment(file: &FileDescriptor, path: &[i32]) -> String {
    let source = file.file_descriptor_proto().source_code_info.as_ref().unwrap();
    let location = source.location.iter().find(|location| location.path == path).unwrap();
    let lines: Vec<&str> = location.leading_comments().lines().map(str::trim).collect();
    lines.join("\n")
}

/// A file's title, and the paragraphs that introduce it.
fn topic(file: &FileDescriptor) -> (String, String) {
    let text = comment(file, &FILE_COMMENT_PATH);
    let Some((title, introduction)) = text.split_once("\n\n") else {
        panic!("begin {} with a comment: a title, an empty line and an introduction", file.name());
    };
    (title.to_owned(), introduction.to_owned())
}

fn type_name(kind: &Kind) -> String {
    match kind {
        Kind::Message(message) if message.is_map_entry() => {
            let key = type_name(&message.map_entry_key_field().kind());
            let value = type_name(&message.map_entry_value_field().kind());
            format!("map from {key} to {value}")
        }
        Kind::Message(message) if message.package_name() == "google.protobuf" => message.name().to_owned(),
        Kind::Message(message) => link_to(message.name()),
        Kind::Enum(enumeration) => link_to(enumeration.name()),
        // The debug form of a scalar is its name in a proto file.
        scalar => format!("{scalar:?}"),
    }
}

fn field_type(field: &FieldDescriptor) -> String {
    let name = type_name(&field.kind());
    match field.containing_oneof() {
        // An optional field is stored as a oneof of its own, so this case comes first.
        Some(oneof) if oneof.is_synthetic() => format!("optional {name}"),
        Some(oneof) => format!("{name}, in oneof `{}`", oneof.name()),
        None if field.is_list() => format!("repeated {name}"),
        None => name,
    }
}

fn message_blocks(message: &MessageDescriptor) -> Vec<String> {
    let file = message.parent_file();
    let mut fields: Vec<FieldDescriptor> = message.fields().collect();
    // In the order of the proto file, and not by number.
    fields.sort_by_key(|field| field.path().to_vec());
    let row = |field: &FieldDescriptor| {
        [format!("`{}`", field.name()), field_type(field), comment(&file, field.path())]
    };
    let rows: Vec<[String; 3]> = fields.iter().map(row).collect();

    let mut blocks = vec![
        format!("### {}", message.name()),
        comment(&file, message.path()),
        table(["Field", "Type", "Meaning"], &rows),
    ];
    for oneof in message.oneofs().filter(|oneof| !oneof.is_synthetic()) {
        let text = comment(&file, oneof.path());
        if !text.is_empty() {
            blocks.push(format!("Oneof `{}`: {text}", oneof.name()));
        }
    }
    blocks
}

fn enum_blocks(enumeration: &EnumDescriptor) -> Vec<String> {
    let file = enumeration.parent_file();
    let rows: Vec<[String; 2]> = enumeration
        .values()
        .map(|value| [format!("`{}`", value.name()), comment(&file, value.path())])
        .collect();
    vec![
        format!("### {}", enumeration.name()),
        comment(&file, enumeration.path()),
        table(["Value", "Meaning"], &rows),
    ]
}

fn api_page() -> String {
    let service = descriptors().get_service_by_name(SERVICE_NAME).unwrap();
    let service_file = service.parent_file();
    let mut files: Vec<FileDescriptor> = descriptors().files().collect();
    files.retain(|file| file.package_name() == service.package_name());
    files.sort_by_key(|file| (*file != service_file, file.name().to_owned()));

    let mut contents = vec![format!("- {}", link_to("Calls"))];
    contents.extend(files.iter().map(|file| format!("- {}", link_to(&topic(file).0))));
    let call_links: Vec<String> = service.methods().map(|method| link_to(method.name())).collect();
    let mut blocks = vec![
        comment(&service_file, service.path()),
        contents.join("\n"),
        "## Calls".to_owned(),
        call_links.join(",\n"),
    ];

    let side = |message: MessageDescriptor, is_stream: bool| {
        let prefix = if is_stream { "a stream of " } else { "" };
        format!("{prefix}{}", link_to(message.name()))
    };
    for method in service.methods() {
        let request = side(method.input(), method.is_client_streaming());
        let response = side(method.output(), method.is_server_streaming());
        blocks.push(format!("### {}", method.name()));
        blocks.push(comment(&service_file, method.path()));
        blocks.push(format!("Request: {request}. Response: {response}."));
    }
    for file in &files {
        let (title, introduction) = topic(file);
        blocks.push(format!("## {title}"));
        blocks.push(introduction);
        blocks.extend(file.messages().flat_map(|message| message_blocks(&message)));
        blocks.extend(file.enums().flat_map(|enumeration| enum_blocks(&enumeration)));
    }
    page("API", "the comments in [the protos](../../proto/gpuledger/v1)", &blocks)
}
