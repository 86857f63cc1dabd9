"""An unvectorized NumPy reference for SSGN's equations and M4C's procedures, on one unpadded example."""

import math
import re

import numpy as np
from Levenshtein import distance

PAPER_THRESHOLDS = {"otsg_theta": 0.5, "osg_theta": 0.5, "overlap": "diou", "epsilon": 0.3}
PAPER_THRESHOLDS |= {"alpha": 5, "beta": 0.3, "gamma": 2, "delta": 0.5}


def compute_centre(box):
    return (box[0] + box[2]) / 2, (box[1] + box[3]) / 2


def compute_area(box):
    return (box[2] - box[0]) * (box[3] - box[1])


def compute_intersection(first, second):
    width = min(first[2], second[2]) - max(first[0], second[0])
    height = min(first[3], second[3]) - max(first[1], second[1])
    return max(0, width) * max(0, height)


def divide_no_nan(numerator, denominator):
    return numerator / denominator if denominator else 0.0


def compute_edge_features(receiver, sender):
    """Eq. 1."""
    x, y = compute_centre(receiver)
    width, height = max(receiver[2] - receiver[0], 1), max(receiver[3] - receiver[1], 1)
    x1, y1, x2, y2 = sender
    corners = [(x1 - x) / width, (y1 - y) / height, (x2 - x) / width, (y2 - y) / height]
    return np.array([*corners, compute_area(sender) / (width * height)])


def compute_overlap_score(measure, first, second):
    """Eq. 2, and the GIoU of Rezatofighi et al. and the CIoU of Zheng et al."""
    enclosing_box = (*np.minimum(first[:2], second[:2]), *np.maximum(first[2:], second[2:]))
    enclosing_area = compute_area(enclosing_box)
    intersection = compute_intersection(first, second)
    union = compute_area(first) + compute_area(second) - intersection
    iou = divide_no_nan(intersection, union)
    giou = iou - divide_no_nan(enclosing_area - union, enclosing_area)
    centre_distance = math.dist(compute_centre(first), compute_centre(second))
    diou = iou - divide_no_nan(centre_distance**2, math.dist(enclosing_box[:2], enclosing_box[2:]) ** 2)
    angles = [math.atan2(box[2] - box[0], box[3] - box[1]) for box in (first, second)]
    aspect_penalty = 4 / math.pi**2 * (angles[0] - angles[1]) ** 2
    ciou = diou - divide_no_nan(aspect_penalty, 1 - iou + aspect_penalty) * aspect_penalty
    return {"iou": iou, "giou": giou, "diou": diou, "ciou": ciou}[measure]


def has_edge(graph, receiver, sender, image_size, **thresholds):
    """Eq. 3, 6 and 9."""
    otsg_theta, osg_theta, overlap, epsilon, alpha, beta, gamma, delta = (
        PAPER_THRESHOLDS | thresholds
    ).values()
    if not any(receiver) or not any(sender):
        return False
    relative_distance = math.dist(compute_centre(receiver), compute_centre(sender)) / math.hypot(*image_size)
    if graph == "otsg":
        return (
            relative_distance <= otsg_theta or compute_overlap_score("diou", receiver, sender) >= otsg_theta
        )
    if graph == "osg":
        return relative_distance <= osg_theta and compute_overlap_score(overlap, receiver, sender) <= epsilon
    gap = math.hypot(
        max(0, receiver[0] - sender[2], sender[0] - receiver[2]),
        max(0, receiver[1] - sender[3], sender[1] - receiver[3]),
    )
    height, intersection = receiver[3] - receiver[1], compute_intersection(receiver, sender)
    return (
        gap <= alpha * math.dist(receiver[:2], receiver[2:])
        and beta * height <= sender[3] - sender[1] <= gamma * height
        and max(divide_no_nan(intersection, compute_area(box)) for box in (receiver, sender)) <= delta
    )


def softmax(logits):
    exponentials = np.exp(logits - np.max(logits, -1, keepdims=True))
    return exponentials / exponentials.sum(-1, keepdims=True)


def sigmoid(logits):
    return 1 / (1 + np.exp(-np.maximum(logits, -500)))


def to_float64(variable):
    return variable.numpy().astype(np.float64)


def apply_dense(layer, inputs):
    """The affine part of a dense layer, without its activation."""
    return inputs @ to_float64(layer.kernel) + (to_float64(layer.bias) if layer.use_bias else 0)


def apply_layer_norm(layer, inputs):
    normalized = (inputs - inputs.mean(-1, keepdims=True)) / np.sqrt(inputs.var(-1, keepdims=True) + 1e-12)
    return normalized * to_float64(layer.gamma) + to_float64(layer.beta)


def apply_projection(layer, inputs):
    return apply_layer_norm(layer.norm, apply_dense(layer.linear, inputs))


def apply_graph_conv(layer, graph, receivers, senders, receiver_boxes, sender_boxes, question, image_size):
    """Eq. 4-5."""
    pooled_question = softmax(apply_dense(layer.word_score, question)[:, 0]) @ question
    outputs = apply_projection(layer.self_projection, receivers)
    for receiver_index, receiver_box in enumerate(receiver_boxes):
        neighbors = [
            index for index, box in enumerate(sender_boxes) if has_edge(graph, receiver_box, box, image_size)
        ]
        if neighbors:
            edges = np.array(
                [compute_edge_features(receiver_box, sender_boxes[index]) for index in neighbors]
            )
            hidden = np.tanh(
                apply_dense(layer.edge_key, edges) + apply_dense(layer.question_key, pooled_question)
            )
            weights = softmax(apply_dense(layer.edge_score, hidden)[:, 0])
            outputs[receiver_index] += apply_projection(layer.edge_projection, weights @ edges)
            outputs[receiver_index] += apply_projection(layer.node_projection, weights @ senders[neighbors])
    return outputs


def apply_transformer_block(block, states, attention_mask=True):
    projections = (apply_dense(layer, states) for layer in (block.query, block.key, block.value))
    head_outputs = [
        softmax(np.where(attention_mask, queries @ keys.T / math.sqrt(queries.shape[1]), -np.inf)) @ values
        for queries, keys, values in zip(
            *(np.split(projection, block.num_heads, axis=1) for projection in projections), strict=True
        )
    ]
    attention_output = apply_dense(block.attention_output_dense, np.concatenate(head_outputs, 1))
    states = apply_layer_norm(block.attention_norm, states + attention_output)
    hidden = apply_dense(block.intermediate_dense, states)
    activations = hidden * (1 + np.vectorize(math.erf)(hidden / math.sqrt(2))) / 2
    return apply_layer_norm(block.output_norm, states + apply_dense(block.output_dense, activations))


def compute_logits(network, question_ids, features, boxes, image_size, decoder_input_ids):
    """Run the paper's model. `features` and `boxes` are dicts by node type.

    Returns:
        Logits of shape `(step_count, vocabulary_size + ocr_count)`.
    """
    text = network.text
    question = to_float64(text.table)[question_ids] + to_float64(text.positions)[: len(question_ids)]
    question = apply_layer_norm(text.norm, question)
    for block in text.encoder.blocks:
        question = apply_transformer_block(block, question)

    def embed_nodes(node_type):
        inputs = {
            name: rows / np.sqrt(np.mean(rows**2, 1, keepdims=True))
            for name, rows in features[node_type].items()
        }
        inputs["box"] = boxes[node_type] / np.tile(image_size, 2)
        projections = network.embeddings[node_type].projections
        return sum(apply_projection(projections[name], rows) for name, rows in inputs.items())

    states = np.concatenate([question, embed_nodes("object"), embed_nodes("ocr")])
    for block in network.encoder.blocks:
        states = apply_transformer_block(block, states)
    question, objects, ocr = np.split(states, np.cumsum([len(question), len(boxes["object"])]))

    def update_nodes(graph, nodes, receiver_type, sender_type):
        layer = network.graphs.graph_layers[f"{sender_type}_to_{receiver_type}"]
        node_arguments = nodes[receiver_type], nodes[sender_type], boxes[receiver_type], boxes[sender_type]
        return apply_graph_conv(layer, graph, *node_arguments, question, image_size)

    nodes = {"object": objects, "ocr": ocr}
    nodes = {
        "object": update_nodes("otsg", nodes, "object", "ocr"),
        "ocr": update_nodes("otsg", nodes, "ocr", "object"),
    }
    objects, ocr = update_nodes("osg", nodes, "object", "object"), update_nodes("tsg", nodes, "ocr", "ocr")
    return apply_decoder(network.decoder, question, objects, ocr, decoder_input_ids)


def apply_decoder(decoder, question, objects, ocr, input_ids):
    """Eq. 10-11, with teacher forcing."""
    word_embeddings = to_float64(decoder.words)
    input_table = np.concatenate(
        [apply_layer_norm(decoder.word_norm, word_embeddings), apply_layer_norm(decoder.token_norm, ocr)]
    )
    type_embeddings = to_float64(decoder.type_embeddings)[(input_ids >= decoder.vocabulary_size).astype(int)]
    step_embeddings = to_float64(decoder.positions)[: len(input_ids)]
    answer = input_table[input_ids] + apply_layer_norm(
        decoder.position_norm, step_embeddings + type_embeddings
    )
    projections = [*decoder.prefix_projections, decoder.step_projection]
    states = np.concatenate(
        list(map(apply_dense, projections, (question, objects, ocr, answer), strict=True))
    )
    prefix_length, positions = len(states) - len(answer), np.arange(len(states))
    attention_mask = (positions < prefix_length) | (positions <= positions[:, None])
    for block in decoder.blocks:
        states = apply_transformer_block(block, states, attention_mask)
    ocr, answer = states[prefix_length - len(ocr) : prefix_length], states[prefix_length:]
    word_logits = answer @ word_embeddings.T + to_float64(decoder.word_bias)
    pointer_logits = apply_dense(decoder.pointer_query, answer) @ apply_dense(decoder.pointer_key, ocr).T
    return np.concatenate([word_logits, pointer_logits / math.sqrt(states.shape[1])], 1)


def compute_loss(logits, targets, step_counts, output_texts, answers, end_id):
    """Eq. 13-14 for a batch. `output_texts[row]` holds the text of each output id of that row."""
    cross_entropy = policy_loss = 0.0
    for row, step_count in enumerate(step_counts):
        probabilities, row_targets = sigmoid(logits[row, :step_count]), targets[row, :step_count]
        cross_entropy -= np.sum(
            row_targets * np.log(probabilities) + (1 - row_targets) * np.log(1 - probabilities)
        )
        words, log_probability = [], 0.0
        for step_logits in logits[row, :step_count]:
            log_probability += math.log(sigmoid(step_logits.max()))
            if step_logits.argmax() == end_id:
                break
            words.append(output_texts[row][step_logits.argmax()])
        prediction = " ".join(words).lower()
        similarity = max(
            1 - distance(prediction, answer.lower()) / max(len(prediction), len(answer))
            for answer in answers[row]
        )
        policy_loss -= log_probability * (similarity if similarity >= 0.5 else 0)
    return cross_entropy / sum(step_counts) + policy_loss / len(step_counts)


def compute_phoc(word, alphabet, bigrams):
    """The 604-bit pyramidal histogram of characters, with the float32 rounding of M4C's implementation."""
    word, bits = re.sub("[^a-z0-9]", "", word.lower()), np.zeros(604)

    def is_in_region(position, length, region, level):
        start, stop = np.float32([position, position + length]) / np.float32(len(word))
        region_start, region_stop = np.float32([region, region + 1]) / np.float32(level)
        return (min(stop, region_stop) - max(start, region_start)) / (stop - start) >= 0.5

    regions = [(level, region) for level in (2, 3, 4, 5) for region in range(level)]
    for position, character in enumerate(word):
        for index, (level, region) in enumerate(regions):
            if is_in_region(position, 1, region, level):
                bits[36 * index + alphabet.index(character)] = 1
        bigram = word[position : position + 2]
        for region in range(2):
            if bigram in bigrams and is_in_region(position, 2, region, 2):
                bits[504 + 50 * region + bigrams.index(bigram)] = 1
    return bits


def list_answer_sequences(answer, vocabulary, ocr_tokens):
    """List M4C's first 20 output id sequences for `answer`. All arguments must already be normalized."""
    sequences = [()]
    for word in answer.split():
        output_ids = [vocabulary.index(word)] if word in vocabulary else []
        output_ids += [len(vocabulary) + index for index, token in enumerate(ocr_tokens) if token == word]
        sequences = [(*sequence, output_id) for sequence in sequences for output_id in output_ids][:20]
    return sequences
