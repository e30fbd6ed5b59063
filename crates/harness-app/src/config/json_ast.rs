//! Lenient lookups in a JSON syntax tree, which unlike a parsed value retains duplicate keys.

use jsonc_parser::ast::Value as Node;

/// Returns the values at the dotted `key`. Names match in any case, and can occur several times.
pub fn find_nodes<'a, 'text>(root: &'a Node<'text>, key: &str) -> Vec<&'a Node<'text>> {
    let mut nodes = vec![root];
    for name in key.split('.') {
        nodes = nodes
            .into_iter()
            .flat_map(list_members)
            .filter(|(member_name, _)| member_name.eq_ignore_ascii_case(name))
            .map(|(_, node)| node)
            .collect();
    }
    nodes
}

/// Iterates over the names and values of an object. Any other node has none.
pub fn list_members<'a, 'text>(
    node: &'a Node<'text>,
) -> impl Iterator<Item = (&'a str, &'a Node<'text>)> {
    node.as_object()
        .into_iter()
        .flat_map(|object| &object.properties)
        .map(|property| (property.name.as_str(), &property.value))
}

/// Returns the elements of an array. `null` has none, and any other value is its own element.
pub fn list_elements<'a, 'text>(node: &'a Node<'text>) -> &'a [Node<'text>] {
    match node {
        Node::Array(array) => &array.elements,
        Node::NullKeyword(_) => &[],
        _ => std::slice::from_ref(node),
    }
}

/// Iterates over the elements of all values at the dotted `key`.
pub fn find_elements<'a, 'text>(
    root: &'a Node<'text>,
    key: &str,
) -> impl Iterator<Item = &'a Node<'text>> {
    find_nodes(root, key).into_iter().flat_map(list_elements)
}

/// Returns the content of a string node.
pub fn get_text<'a>(node: &'a Node<'_>) -> Option<&'a str> {
    Some(&node.as_string_lit()?.value)
}
