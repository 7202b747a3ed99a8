using System.Text;
using CsCheck;
using TcpKv.Storage.Store;
using static TcpKv.Services.Tests.Store.StoreText;

namespace TcpKv.Services.Tests.Store;

/// <summary>The store against a dictionary.</summary>
public class StoreModelTests
{
    private const string Seed = "0000000000000";

    // Few keys, so that operations meet. The sizes cluster where a value changes its class, or leaves its cell for pages.
    private static readonly Gen<string> Keys = Gen.OneOf("", "a", "b", "ab", "\0", new string('k', 16), new string('k', 254), new string('k', 255));
    private static readonly Gen<byte[]> Values = Gen.Select(
        Gen.OneOf(Gen.Int[0, 40], Gen.Int[0, 300], Gen.Int[3820, 3830], Gen.Int[4060, 4100], Gen.Int[8155, 8165], Gen.Int[16_315, 16_325], Gen.Int[0, 40_000]),
        Gen.Int,
        Bytes);

    [Fact]
    public void Any_sequence_of_operations_matches_a_dictionary() =>
        Gen.Const(() => (new KeyValueStore(4 * Mb), new Dictionary<string, byte[]>())).SampleModelBased(
            Gen.Select(Keys, Values).Operation<KeyValueStore, Dictionary<string, byte[]>>(
                (store, write) => Assert.True(store.TryWrite(Encoding.ASCII.GetBytes(write.Item1), write.Item2)),
                (model, write) => model[write.Item1] = write.Item2),
            Keys.Operation<KeyValueStore, Dictionary<string, byte[]>>(
                (store, key) => store.Delete(Encoding.ASCII.GetBytes(key)),
                (model, key) => model.Remove(key)),
            equal: Matches, seed: Seed, iter: 300, threads: 1);

    [Fact]
    public void Parallel_operations_match_some_order_of_them() =>
        Gen.Const(() => new ObservedStore()).SampleParallel(
            Gen.Select(Gen.Int[0, 1], Gen.OneOf(8, 9, 100, 9000), Gen.Int).Operation<ObservedStore>(
                write => $"write {write}", (observed, write) => observed.Store.TryWrite(Key(write.Item1), Bytes(write.Item2, write.Item3))),
            Gen.Select(Gen.Int[0, 1], Gen.Int).Operation<ObservedStore>(
                read => $"read {read}", (observed, read) => observed.Note(read.Item2, observed.Read(read.Item1))),
            Gen.Select(Gen.Int[0, 1], Gen.Int).Operation<ObservedStore>(
                delete => $"delete {delete}", (observed, delete) => observed.Note(delete.Item2, observed.Store.Delete(Key(delete.Item1)).ToString())),
            equal: (left, right) => left.Outcome() == right.Outcome(), seed: Seed, maxParallelOperations: 4, iter: 25, threads: 2);

    [Fact]
    public void The_index_grows_and_shrinks_without_losing_a_key()
    {
        var store = new KeyValueStore(32 * Mb);
        long emptyBytes = store.UsedBytes;
        var model = new Dictionary<string, byte[]>();
        var random = new Random(1);
        foreach (double writeShare in (double[])[0.9, 0.1, 0.7, 0.02])
        {
            for (int step = 0; step < 60_000; step++)
            {
                string key = $"key:{random.Next(20_000)}";
                if (random.NextDouble() < writeShare)
                    Assert.True(store.TryWrite(Encoding.ASCII.GetBytes(key), model[key] = Bytes(random.Next(80), step)));
                else
                    Assert.Equal(model.Remove(key), store.Delete(Encoding.ASCII.GetBytes(key)));
            }

            Assert.True(Matches(store, model));
        }

        Assert.All(model.Keys, key => Assert.True(store.Delete(Encoding.ASCII.GetBytes(key))));
        Assert.Equal(emptyBytes, store.UsedBytes);
    }

    private static bool Matches(KeyValueStore store, Dictionary<string, byte[]> model)
    {
        byte[] buffer = new byte[40_000];
        return store.Count == model.Count
            && store.ScanKeys().Order(StringComparer.Ordinal).SequenceEqual(model.Keys.Order(StringComparer.Ordinal))
            && model.All(entry => Encoding.ASCII.GetBytes(entry.Key) is var key
                && store.Read(key, buffer) == entry.Value.Length
                && buffer.AsSpan().StartsWith(entry.Value)
                && store.Get(key).AsSpan().SequenceEqual(entry.Value));
    }

    /// <summary>A store and what its callers were told, since an order must explain both.</summary>
    private sealed class ObservedStore
    {
        private readonly System.Collections.Concurrent.ConcurrentBag<string> _results = [];

        public KeyValueStore Store { get; } = new(Mb);

        public void Note(int operation, string result) => _results.Add($"{operation}={result}");

        public string Read(int key)
        {
            byte[] buffer = new byte[9000];
            int length = Store.Read(Key(key), buffer);
            return length == KeyValueStore.Missing ? "missing" : Convert.ToBase64String(buffer, 0, length);
        }

        public string Outcome() => string.Join(' ', [.. _results.Order(StringComparer.Ordinal), Read(0), Read(1)]);
    }
}
