// The distinct edges between clusters.

#ifndef KERAS_GDL_CPU_POOLING_LINKS_H_
#define KERAS_GDL_CPU_POOLING_LINKS_H_

#include "custom_ops/cpu/ranges.h"

namespace keras_gdl::graph {

template <typename T>
struct Link {
  int32_t source, target;
  T weight;

  Link() {}  // Spares vectors of links from being zeroed.
  Link(int32_t source, int32_t target, T weight)
      : source(source), target(target), weight(weight) {}
};

// Drops loops, and adds up duplicates in the order in which they come. The result is
// ordered by target, and then by source. `link_of` gives each of `count` links.
template <typename T, typename LinkOf>
std::vector<Link<T>> merge_links(int64_t count, int64_t nodes, const LinkOf& link_of) {
  std::vector<Link<T>> links(count + 1);
  // Each side's counts, and then the next free place of each node.
  std::vector<int32_t> by_source(nodes + 1), by_target(nodes + 1);
  int64_t size = 0;
  for (int64_t index = 0; index < count; ++index) {
    const Link<T> link = links[size] = link_of(index);
    const bool is_kept = link.source != link.target;
    by_source[link.source + 1] += is_kept;
    by_target[link.target + 1] += is_kept;
    size += is_kept;
  }
  links.resize(size);
  std::partial_sum(by_source.begin(), by_source.end(), by_source.begin());
  std::partial_sum(by_target.begin(), by_target.end(), by_target.begin());
  // Two stable counting sorts, which take as long for a hub as for a mesh.
  std::vector<Link<T>> halfway(size);
  for (const Link<T>& link : links) halfway[by_source[link.source]++] = link;
  for (const Link<T>& link : halfway) links[by_target[link.target]++] = link;

  int64_t last = 0;
  double sum = size ? links[0].weight : 0;
  for (int64_t index = 1; index < size; ++index) {
    Link<T> link = links[index];
    const Link<T>& previous = links[last];
    const bool repeats =
        (link.source == previous.source) & (link.target == previous.target);
    sum = link.weight + (repeats ? sum : 0);
    link.weight = T(sum);
    last += !repeats;
    links[last] = link;
  }
  links.resize(std::min(size, last + 1));
  return links;
}

}  // namespace keras_gdl::graph

#endif  // KERAS_GDL_CPU_POOLING_LINKS_H_
