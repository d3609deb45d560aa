// Graclus matching on one thread, with every sum in the order of the portable path, so
// that both find the same clusters.

#include "custom_ops/cpu/inputs.h"
#include "custom_ops/cpu/operation.h"
#include "custom_ops/cpu/pooling/links.h"

namespace keras_gdl::graph {
namespace {

constexpr int kRounds = 16;
constexpr int kRoundsByCut = 4;
constexpr double kCutSteps = 1 << 30;
constexpr uint64_t kPrime = (uint64_t(1) << 31) - 1;

using Links = std::vector<Link<double>>;
using Numbers = std::vector<int32_t>;

struct Candidate {
  int32_t a, b;
  int64_t key;
};

uint64_t hash(uint64_t number) {
  const uint64_t base = (number * 1'327'217'885 + 1'013'904'223) % kPrime;
  const uint64_t square = base * base % kPrime;
  return square * square % kPrime * base % kPrime;
}

// The links of positive weight. A key is the cut times kPrime, plus a hash for ties.
std::vector<Candidate> score(const Links& links, const Numbers& graphs) {
  std::vector<double> degrees(graphs.size());
  for (const auto& link : links) degrees[link.source] += link.weight;
  for (const auto& link : links) degrees[link.target] += link.weight;
  std::vector<uint32_t> hashes(graphs.size());
  for (size_t node = 0, first = 0; node < graphs.size(); ++node) {
    if (graphs[node] != graphs[first]) first = node;
    hashes[node] = uint32_t(hash(node - first));
  }
  std::vector<Candidate> candidates;
  candidates.reserve(links.size());
  for (const auto& [a, b, weight] : links) {
    if (!(weight > 0)) continue;
    const double cut = weight / degrees[a] + weight / degrees[b];
    // Sums that overflowed give NaN.
    const int64_t steps = cut <= 2 ? int64_t(cut * kCutSteps + 0.5) : 0;
    const uint64_t tie = (uint64_t(hashes[a]) + hashes[b]) % kPrime;
    candidates.push_back({a, b, int64_t(steps * kPrime + tie)});
  }
  return candidates;
}

// Each node's partner, or -1.
Numbers match(std::vector<Candidate> candidates, size_t nodes) {
  Numbers partners(nodes, -1);
  std::vector<int64_t> best(nodes);
  for (int round = 0; round < kRounds && !candidates.empty(); ++round) {
    if (round == kRoundsByCut) {
      for (Candidate& link : candidates) link.key %= kPrime;
    }
    for (const auto& [a, b, key] : candidates) {
      best[a] = std::max(best[a], key);
      best[b] = std::max(best[b], key);
    }
    for (const auto& [a, b, key] : candidates) {
      if ((key == best[a]) & (key == best[b])) {
        partners[a] = b;
        partners[b] = a;
        // Edges between graphs can tie, and a node still takes just one partner.
        best[a] = best[b] = -1;
      }
    }
    size_t remaining = 0;
    for (const Candidate link : candidates) {
      best[link.a] = best[link.b] = 0;
      candidates[remaining] = link;
      remaining += (partners[link.a] & partners[link.b]) < 0;
    }
    candidates.resize(remaining);
  }
  return partners;
}

// Numbers the pairs by their lower nodes, and leaves the graph of each in `graphs`.
Numbers number_pairs(const Numbers& partners, Numbers& graphs) {
  Numbers numbers(partners.size());
  int32_t count = 0;
  for (int32_t node = 0; node < int32_t(partners.size()); ++node) {
    const bool leads = uint32_t(partners[node]) > uint32_t(node);
    graphs[count] = graphs[node];
    numbers[node] = leads ? count : numbers[partners[node]];
    count += leads;
  }
  graphs.resize(count);
  return numbers;
}

Link<double> undirected(int64_t a, int64_t b, double weight) {
  return {int32_t(std::min(a, b)), int32_t(std::max(a, b)), weight};
}

Links read_links(const Call& call, Span<Edge> edges, int64_t nodes) {
  const auto merge = [&](const auto* weights) {
    return merge_links<double>(edges.size, nodes, [&](int64_t edge) {
      return undirected(edges[edge].source, edges[edge].target,
                        weights ? weights[edge] : 1);
    });
  };
  const std::optional<Array> weights = call.find("edge_weights");
  if (!weights) return merge(static_cast<const float*>(nullptr));
  return weights->type == Type::kFloat64
             ? merge(read_edge_weights<double>(*weights, edges.size))
             : merge(read_edge_weights<float>(*weights, edges.size));
}

void cluster(Call& call, int64_t levels) {
  const int64_t nodes = read_num_nodes(call, "num_nodes");
  const Span<Edge> edges = read_edges(call, nodes);
  const Groups ids = read_graph_ids(call, nodes);
  Numbers graphs(nodes);
  for (int64_t node = 0; node < nodes; ++node) graphs[node] = int32_t(ids[node]);
  require(std::is_sorted(graphs.begin(), graphs.end()),
          "`graph_ids` must ascend: a batch stores its graphs one after another.");
  Links links = read_links(call, edges, nodes);

  int64_t* clusters = call.output<int64_t>(0, {nodes});
  std::iota(clusters, clusters + nodes, 0);
  for (int64_t level = 1;; ++level) {
    const size_t before = graphs.size();
    const Numbers numbers = number_pairs(match(score(links, graphs), before), graphs);
    for (int64_t node = 0; node < nodes; ++node)
      clusters[node] = numbers[clusters[node]];
    if (level == levels || graphs.size() == before) return;
    links = merge_links<double>(links.size(), graphs.size(), [&](int64_t index) {
      const auto& [a, b, weight] = links[index];
      return undirected(numbers[a], numbers[b], weight);
    });
  }
}

void bound_nodes(const Call& call) {
  const int64_t nodes = read_num_nodes(call, "num_nodes");
  const Array edges = call.input("edges");
  edges.require_shape("[num_edges, 2]", {-1, 2});
  require(
      call.find("graph_ids") || nodes <= 2 * edges.shape[0] + kMaxUnused,
      "Without `graph_ids`, at most {} nodes may lack an edge. Received: `num_nodes` "
      "= {} for {} edges.",
      kMaxUnused, nodes, edges.shape[0]);
}

Kernel graclus_clusters(const Attributes& attributes) {
  const int64_t levels = attributes.integer("levels");
  require(levels >= 1, "`levels` must be at least 1. Received: {}.", levels);
  return [levels](Call& call) {
    if (call.is_served()) bound_nodes(call);
    cluster(call, levels);
  };
}

const Declaration kGraclusClusters({
    "GraclusClusters",
    {{"num_nodes", kInt64, ""},
     {"edges", kInt64, "E2"},
     {"edge_weights", kFloat, "E", kOptional},
     {"graph_ids", kInt64, "N", kOptional}},
    {{"clusters", kInt64, "N"}},
    {{"levels", Attribute::kInteger}},
    graclus_clusters,
});

}  // namespace
}  // namespace keras_gdl::graph
