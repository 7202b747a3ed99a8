using CsCheck;
using Microsoft.Extensions.Time.Testing;
using TcpKv.Storage.Store;
using static TcpKv.Services.Tests.Store.StoreText;

namespace TcpKv.Services.Tests.Store;

public sealed class ExpiryTests
{
    private const long Never = long.MaxValue / 2;

    private enum Step
    {
        Write,
        WriteExpiring,
        Read,
        Touch,
        Delete,
        Wait,
        Reclaim,
    }

    [Theory, InlineData(false), InlineData(true)]
    public void Any_sequence_with_expiries_matches_a_dictionary_with_a_clock(bool evicts) =>
        Gen.Select(Gen.Enum<Step>(), Gen.Int[0, 2], Gen.OneOf(0, 8, 300, 4070, 9000), Gen.Int[0, 3], Gen.Int[0, 3]).Array[1, 60].Sample(steps =>
        {
            var time = new FakeTimeProvider();
            var store = new KeyValueStore(4 * Mb, evicts ? Eviction.Lru : Eviction.None, time);
            var model = new Dictionary<int, (byte[] Value, long End, long Sliding, long UsedAt)>();
            long now = 0;
            foreach ((int seed, (Step step, int number, int size, int lifetime, int sliding)) in steps.Index())
            {
                byte[] key = Key(number);
                bool isAlive = model.TryGetValue(number, out var entry) && now < entry.End && now < entry.UsedAt + entry.Sliding;
                if (!isAlive)
                    model.Remove(number);
                if (isAlive && step is Step.Read or Step.Touch)
                    model[number] = entry with { UsedAt = now };

                switch (step)
                {
                    case Step.Write:
                        Assert.True(store.TryWrite(key, Bytes(size, seed)));
                        model[number] = (Bytes(size, seed), Never, Never, now);
                        break;
                    case Step.WriteExpiring:
                        Assert.True(store.TryWrite(store.Hash(key), key, Bytes(size, seed), new Expiry((ulong)lifetime * 1000, (ulong)sliding * 1000)));
                        model[number] = (Bytes(size, seed), lifetime == 0 ? Never : now + (lifetime * 1000), sliding == 0 ? Never : sliding * 1000, now);
                        break;
                    case Step.Read:
                        Assert.Equal(isAlive ? entry.Value : null, seed % 2 == 0 ? store.Get(key) : ReadInOnePiece(store, key));
                        break;
                    case Step.Touch:
                        Assert.Equal(isAlive, store.Touch(store.Hash(key), key));
                        break;
                    case Step.Delete:
                        Assert.Equal(model.Remove(number), store.Delete(key));
                        break;
                    case Step.Wait:
                        // Never a whole second, so that no step falls on the very moment of an expiry.
                        time.Advance(TimeSpan.FromMilliseconds(710));
                        now += 710;
                        break;
                    default:
                        Reclaim(store);
                        Assert.Equal(model.Values.Count(kept => now < kept.End && now < kept.UsedAt + kept.Sliding), store.Count);
                        break;
                }
            }
        }, seed: "0000000000000", iter: 300, threads: 1);

    [Fact]
    public void A_store_full_of_expired_keys_has_all_its_room_back_though_nobody_asks_for_them()
    {
        var time = new FakeTimeProvider();
        var store = new KeyValueStore(4 * Mb, time: time);
        long emptyBytes = store.UsedBytes;
        int count = 0;
        while (store.TryWrite(store.Hash(Key(count)), Key(count), new byte[count % 50 == 0 ? 20_000 : 100], new Expiry(1000, 0)))
            count++;

        time.Advance(TimeSpan.FromSeconds(2));
        Reclaim(store);

        Assert.Equal((0, emptyBytes, count), (store.Count, store.UsedBytes, store.Counters.Total(StoreEvent.Expired)));
    }

    [Fact]
    public async Task Expiry_and_eviction_racing_with_readers_never_give_another_keys_bytes()
    {
        var store = new KeyValueStore(2 * Mb, Eviction.Lru);
        long emptyBytes = store.UsedBytes;
        int hits = 0, wrongValues = 0;
        Task[] writers = [.. Enumerable.Range(0, 2).Select(seed => OnThread(() =>
        {
            var random = new Random(seed);

            // On a busy host the reader may start late, so the writers go on until it has had its share of the race.
            for (int step = 0; step < (Volatile.Read(ref hits) < 1000 ? 3_000_000 : 30_000); step++)
            {
                int number = random.Next(4000);
                Assert.True(store.TryWrite(store.Hash(Key(number)), Key(number), ValueOf(number), new Expiry((ulong)random.Next(3), (ulong)random.Next(3) * 50)));
            }
        }))];
        Task written = Task.WhenAll(writers);

        await Task.WhenAll(written, OnThread(() => Repeat(_ => Reclaim(store))), OnThread(() => Repeat(Read)));

        Assert.Equal((true, 0), (hits >= 1000, wrongValues));
        Assert.True(store.Counters.Total(StoreEvent.Evicted) > 0 && store.Counters.Total(StoreEvent.Expired) > 0);
        for (int number = 0; number < 4000; number++)
            store.Delete(Key(number));
        Assert.Equal((0, emptyBytes), (store.Count, store.UsedBytes));

        void Read(int number)
        {
            if (ReadInOnePiece(store, Key(number)) is not { } value)
                return;
            wrongValues += value.SequenceEqual(ValueOf(number)) ? 0 : 1;
            Interlocked.Increment(ref hits);
        }

        void Repeat(Action<int> step)
        {
            for (int round = 0; !written.IsCompleted; round++)
                step(round % 4000);
        }

        static byte[] ValueOf(int number) => [.. Enumerable.Repeat((byte)number, number % 10 == 0 ? 9000 : number % 900)];
    }

    [Theory, InlineData(0.7, 100), InlineData(0.99, 100), InlineData(0.99, 6000)]
    public void On_a_Zipf_workload_eviction_hits_within_3_points_of_exact_LRU(double skew, int valueBytes)
    {
        const int Requests = 200_000;
        var store = new KeyValueStore(2 * Mb, Eviction.Lru);
        int[] trace = Zipf(keys: 10 * 2 * Mb / (valueBytes + 30), skew, Requests);
        byte[] value = new byte[valueBytes];
        int hits = 0;
        foreach ((int index, int number) in trace.Index())
        {
            bool isHit = store.Read(Key(number), value) != KeyValueStore.Missing;
            Assert.True(isHit || store.TryWrite(Key(number), value));
            hits += isHit && index >= Requests / 2 ? 1 : 0;
        }

        Assert.InRange(100.0 * (ExactHits(trace, (int)store.Count) - hits) / (Requests / 2), -10, 3);
    }

    [Fact]
    public void Eviction_makes_room_for_a_value_of_any_size_that_the_store_could_hold()
    {
        var store = new KeyValueStore(4 * Mb, Eviction.Lru);
        for (int number = 0; number < 100_000; number++)
            Assert.True(store.TryWrite(Key(number), new byte[50]));

        Assert.True(store.TryWrite("large"u8, new byte[3 * Mb]));
        Assert.False(store.TryWrite("too large"u8, new byte[5 * Mb]));
        Assert.NotNull(store.Get("large"u8.ToArray()));
    }

    private static Task OnThread(Action work) => Task.Factory.StartNew(work, default, TaskCreationOptions.LongRunning, TaskScheduler.Default);

    private static byte[]? ReadInOnePiece(KeyValueStore store, byte[] key)
    {
        byte[] buffer = new byte[9000];
        return store.Read(key, buffer) is not KeyValueStore.Missing and int length ? buffer[..length] : null;
    }

    private static void Reclaim(KeyValueStore store)
    {
        for (ulong? position = 0; position is { } from;)
            position = store.ReclaimExpired(from);
    }

    private static int[] Zipf(int keys, double skew, int count)
    {
        double total = 0;
        double[] soFar = [.. Enumerable.Range(1, keys).Select(rank => total += Math.Pow(rank, -skew))];
        var random = new Random(1);
        return [.. Enumerable.Range(0, count).Select(_ => ~Array.BinarySearch(soFar, random.NextDouble() * total))];
    }

    /// <summary>The hits in the trace's second half.</summary>
    private static int ExactHits(int[] trace, int capacity)
    {
        var order = new LinkedList<int>();
        var nodes = new Dictionary<int, LinkedListNode<int>>();
        int hits = 0;
        foreach ((int index, int number) in trace.Index())
        {
            if (nodes.Remove(number, out LinkedListNode<int>? node))
            {
                order.Remove(node);
                hits += index >= trace.Length / 2 ? 1 : 0;
            }
            else if (nodes.Count == capacity)
            {
                nodes.Remove(order.First!.Value);
                order.RemoveFirst();
            }
            nodes[number] = order.AddLast(number);
        }
        return hits;
    }
}
