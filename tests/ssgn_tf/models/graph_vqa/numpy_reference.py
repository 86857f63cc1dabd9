"""An unvectorized NumPy reference for Teney et al.'s equations and for `network.counting`, on one example."""

from functools import partial

import numpy as np

from tests.ssgn_tf.models.ssgn.numpy_reference import apply_dense, compute_centre, sigmoid

CONTAINS_INDEX = 1


def l2_normalize(vector):
    return vector / np.linalg.norm(vector)


def apply_gru_cell(layer, state, inputs):
    input_update, input_reset, input_candidate = np.split(apply_dense(layer.input_dense, inputs), 3)
    state_update, state_reset, state_candidate = (
        np.split(apply_dense(layer.recurrent_dense, state), 3) if layer.recurrent_dense else (0, 0, 0)
    )
    update_gate, reset_gate = sigmoid(input_update + state_update), sigmoid(input_reset + state_reset)
    return update_gate * state + (1 - update_gate) * np.tanh(input_candidate + reset_gate * state_candidate)


def apply_gated_update(layer, embeddings, compute_context):
    """`compute_context(index, messages)` returns the aggregated messages of a node's neighbors."""
    if layer is None:
        return embeddings
    states = np.zeros_like(embeddings)
    for _ in range(layer.iteration_count):
        messages = embeddings + states * layer.pass_states
        states = np.array(
            [
                apply_gru_cell(layer, states[index], np.append(embedding, compute_context(index, messages)))
                for index, embedding in enumerate(embeddings)
            ]
        )
    return states


def is_inside(inner, outer):
    return (
        inner != outer
        and all(np.less_equal(outer[:2], inner[:2]))
        and all(np.less_equal(inner[2:], outer[2:]))
    )


def is_above(upper, lower):
    return upper[0] < lower[2] and lower[0] < upper[2] and upper[3] <= lower[1]


def compute_contact_features(receiver_index, sender_index, boxes):
    receiver, sender = boxes[receiver_index], boxes[sender_index]
    orders = (receiver, sender), (sender, receiver)
    touches_border = [
        is_inside(receiver, sender) and abs(receiver[axis] - sender[axis]) < 1.5 for axis in range(4)
    ]
    flags = [
        *(is_inside(*pair) for pair in orders),
        *(is_above(*pair) for pair in orders),
        *(is_above(upper, lower) and lower[1] - upper[3] < 1.5 for upper, lower in orders),
        any(is_inside(receiver, box) and is_inside(sender, box) for box in boxes),
        *touches_border,
        any(touches_border),
        any(touches_border[::2]) and any(touches_border[1::2]),
    ]
    return np.array(flags, float) * (receiver_index != sender_index)


def compute_word_context(model, parse, word_index, messages):
    edges = []  # (dependent, head, edge type)
    if "parse" in model.config.question.edges:
        relation_ids = [1 + model.vocabulary.relations.index(relation) for relation in parse.relations]
        edges += [(index, head - 1, relation_ids[index]) for index, head in enumerate(parse.heads) if head]
    if "order" in model.config.question.edges:
        edges += [(index, index - 1, -1) for index in range(1, len(parse.words))]
    layer, terms = model.network.question_edges, []
    for dependent, head, edge_type in edges:
        if dependent == word_index:
            terms.append(layer.head_embeddings.numpy()[edge_type] * messages[head])
        if head == word_index:
            terms.append(layer.dependent_embeddings.numpy()[edge_type] * messages[dependent])
    return np.mean(terms, 0)


def compute_object_context(model, example, contacts, receiver, messages):
    boxes, edge_sets = example.objects.boxes.tolist(), model.config.scene.edges

    def embed_edge(sender):
        if not edge_sets:
            return 1
        features = []
        if "offsets" in edge_sets:
            offsets = np.subtract(compute_centre(boxes[sender]), compute_centre(boxes[receiver]))
            offsets /= (example.width, example.height)
            depths = example.objects.features["depth"]
            depth_order = 1 if depths[sender] < depths[receiver] else -1
            features += [*(offsets * 6**0.5), *(0.02 / (0.02 + abs(offsets))), depth_order]
        if "contact" in edge_sets:  # Contacts are summed, so cancel the mean's denominator.
            features += list(contacts[receiver, sender] * (len(boxes) - 1))
        return np.array([*features, 1]) @ model.network.scene_edges.table.numpy()

    return np.mean(
        [embed_edge(sender) * messages[sender] for sender in range(len(boxes)) if sender != receiver], 0
    )


def compute_phrase_weights(layer, word_states, word_ids, heads, object_features):
    def list_ancestors(index):
        """Start with the word itself."""
        return [index] + (list_ancestors(heads[index] - 1) if heads[index] else [])

    word_count, hidden_dim = word_states.shape
    weights = np.ones((word_count, len(object_features)))
    for word, member_index in np.ndindex(word_count, word_count):
        ancestors = list_ancestors(member_index)
        relations = [
            1,
            word == member_index,
            word in ancestors[1:2],
            word in ancestors[2:3],
            word in ancestors[3:6],
        ]
        relations.append(heads[word] - 1 == member_index)
        attention = apply_dense(layer.query_dense, word_states[word]) @ apply_dense(
            layer.key_dense, word_states[member_index]
        )
        membership = sigmoid(0.2 * attention / hidden_dim**0.5 + layer.relation_bias.numpy() @ relations)
        feature_logits = 2 * layer.word_feature_logits.numpy()[word_ids[member_index]]
        feature_logits = feature_logits + 0.1 * word_states[member_index] @ layer.context_kernel.numpy()
        for index, features in enumerate(object_features):
            weights[word, index] *= sigmoid(feature_logits @ [*features, 1] + 4) ** membership
    return weights


def encode_match_counts(weights, contacts):
    """Compute the thermometer codes of one word, from its matching `weights` `(object_count,)`."""

    def compare_at_least(count, threshold):
        return sigmoid(4 * (count - threshold + 0.5)) if threshold else 1

    def count_containers(threshold):
        return sum(
            compare_at_least(weights @ row, threshold) for row in contacts[..., CONTAINS_INDEX] if row.any()
        )

    counts = [count_containers(threshold) for threshold in range(1, 6)]
    counts += [count_containers(threshold) - count_containers(threshold + 1) for threshold in range(6)]
    has_relation = contacts.max(1)[:, CONTAINS_INDEX + 1 :]
    counts += [*(weights @ has_relation), *(weights @ (1 - has_relation))]
    scene_codes = [compare_at_least(weights.sum(), threshold) for threshold in range(1, 9)]
    return np.array(
        scene_codes + [compare_at_least(count, threshold) for count in counts for threshold in (1, 2, 3)]
    )


def apply_readout(network, word_states, object_states, weights, contacts):
    total = 0
    for word_state, word_weights in zip(word_states, weights, strict=True):
        features = sum(
            weight * np.append(word_state, object_state)
            for weight, object_state in zip(word_weights, object_states, strict=True)
        )
        if network.count_features:
            count_codes = encode_match_counts(word_weights, contacts)
            gated_word = word_state * (
                1 + 2 * apply_dense(network.count_features.count_dense, 2 * count_codes - 1)
            )
            word_sum, object_sum = np.split(features, 2)
            features = np.concatenate(
                [0.1 * word_sum, 0.3 * object_sum, 0.3 * object_sum * word_state, gated_word]
            )
        total += np.maximum(apply_dense(network.readout.word_dense, features), 0)
    return apply_dense(network.readout.classifier, total)


def compute_logits_and_matching(model, example):
    """Return the logits `(answer_count,)` and the matching weights `(word_count, object_count)`."""
    network, vocabulary, config = model.network, model.vocabulary, model.config
    parse, labels, boxes = example.parse, example.objects.texts, example.objects.boxes.tolist()
    word_ids = [1 + vocabulary.words.index(word) for word in parse.words]
    word_embeddings = network.word_embedding.table.numpy()[word_ids]
    attribute_flags = np.array(
        [[name in label.split() for name in vocabulary.attributes] for label in labels]
    )
    attribute_table = network.attribute_embedding.table.numpy()
    object_embeddings = attribute_table[0] + attribute_flags @ attribute_table[1:]
    if network.pose_dense:
        object_embeddings = object_embeddings + apply_dense(
            network.pose_dense, example.objects.features["pose"]
        )
    indices = range(len(boxes))
    contacts = np.array(
        [[compute_contact_features(receiver, sender, boxes) for sender in indices] for receiver in indices]
    )
    contacts *= "contact" in config.scene.edges

    word_states = apply_gated_update(
        network.question_gru, word_embeddings, partial(compute_word_context, model, parse)
    )
    object_states = apply_gated_update(
        network.scene_gru, object_embeddings, partial(compute_object_context, model, example, contacts)
    )
    scale = config.network.width**0.5
    if matcher := network.phrase_matcher:
        word_states = np.array([l2_normalize(state) * scale for state in word_states + word_embeddings])
        word_states += apply_dense(matcher.sentence_dense, word_states.mean(0))
        heads = parse.heads if "parse" in config.question.edges else range(len(word_ids))
        object_features = np.hstack([attribute_flags, contacts.max(1)])
        weights = compute_phrase_weights(matcher, word_states, word_ids, heads, object_features)
        weights *= [label not in config.scene.containers for label in labels]
    else:
        kernel, bias = network.matching.kernel.numpy() * scale, network.matching.bias.numpy()[0]
        weights = np.array(
            [
                [
                    sigmoid(kernel @ (l2_normalize(word) * l2_normalize(embedding)) + bias)
                    for embedding in object_embeddings
                ]
                for word in word_embeddings
            ]
        )
    if not config.network.matching:
        weights = np.ones_like(weights)
    return apply_readout(network, word_states, object_states, weights, contacts), weights
