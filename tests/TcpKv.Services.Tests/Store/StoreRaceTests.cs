using System.Buffers.Binary;
using System.Text;
using TcpKv.Storage.Store;
using static TcpKv.Services.Tests.Store.StoreText;

namespace TcpKv.Services.Tests.Store;

/// <summary>Readers that take no lock, against writers that move, free and reuse what they read.</summary>
public class StoreRaceTests
{
    private const int SteadyKeys = 16;

    [Fact]
    public async Task A_reader_never_sees_a_torn_stale_or_missing_value()
    {
        // Small enough to have one shard, so that every write races with every read.
        var store = new KeyValueStore(8 * Mb);
        for (int key = 0; key < SteadyKeys; key++)
            store.TryWrite(Key(key), Stamped(key, version: 0));

        // The writer of these keys waits for the readers to start, or on a busy host it might finish with nobody reading.
        using var start = new Barrier(participantCount: 3);
        Task writers = Task.WhenAll(
            OnThread(() => Churn(store, rounds: 20)),
            OnThread(() =>
            {
                start.SignalAndWait();
                for (int version = 1; version < 200_000; version++)
                    Assert.True(store.TryWrite(Key(version % SteadyKeys), Stamped(version % SteadyKeys, version)));
            }));

        await Task.WhenAll(writers, OnThread(() => ReadUntil(writers, store, start)), OnThread(() => ReadUntil(writers, store, start)));
    }

    [Fact]
    public async Task A_scan_sees_each_lasting_key_once_while_the_index_splits_and_merges()
    {
        var store = new KeyValueStore(8 * Mb);
        string[] lasting = [.. Enumerable.Range(0, 500).Select(number => $"lasting:{number}").Order()];
        foreach (string key in lasting)
            store.TryWrite(Encoding.ASCII.GetBytes(key), []);

        Task churn = OnThread(() => Churn(store, rounds: 20));
        do
        {
            Assert.Equal(lasting, store.ScanKeys(betweenSteps: () => Thread.Yield()).Where(key => key[0] == 'l').Order());
        }
        while (!churn.IsCompleted);
        await churn;
    }

    [Fact]
    public async Task Writers_in_parallel_fill_the_store_and_no_further()
    {
        var store = new KeyValueStore(32 * Mb);
        int[] counts = new int[4];
        await Task.WhenAll(counts.Select((_, writer) => OnThread(() => counts[writer] = store.Fill(new byte[100 << writer], first: writer * 1_000_000))));

        Assert.Equal(counts.Sum(), store.Count);
        Assert.InRange(store.UsedBytes, store.CapacityBytes - 20_000, store.CapacityBytes);
        Assert.InRange(store.ResidentBytes, store.UsedBytes, store.MaxBytes);
    }

    private static Task OnThread(Action work) => Task.Factory.StartNew(work, default, TaskCreationOptions.LongRunning, TaskScheduler.Default);

    private static void Churn(KeyValueStore store, int rounds)
    {
        byte[] filler = Bytes(200, 1);
        for (int round = 0; round < rounds; round++)
        {
            for (int number = 100; number < 5000; number++)
                Assert.True(store.TryWrite(Key(number), filler.AsSpan(0, (number * 7) % filler.Length)));
            for (int number = 100; number < 5000; number++)
                Assert.True(store.Delete(Key(number)));
        }
    }

    private static void ReadUntil(Task writers, KeyValueStore store, Barrier start)
    {
        byte[][] keys = [.. Enumerable.Range(0, SteadyKeys).Select(Key)];
        int[] newest = new int[SteadyKeys];
        byte[] buffer = new byte[10_000];
        start.SignalAndWait();
        for (int key = 0; !writers.IsCompleted; key = (key + 1) % SteadyKeys)
        {
            ulong hash = store.Hash(keys[key]);
            store.PrefetchSlot(hash);
            store.PrefetchEntry(hash);
            int length = store.Read(hash, keys[key], buffer);
            int version = BinaryPrimitives.ReadInt32LittleEndian(buffer);

            Assert.True(length == LengthOf(version) && version >= newest[key], $"Key {key} had {length} bytes of version {version}, after {newest[key]}.");
            Assert.False(buffer.AsSpan(sizeof(int)..length).ContainsAnyExcept(FillerOf(key, version)));
            newest[key] = version;
        }
    }

    // Runs of one length are overwritten in place. Between runs the value moves, now and then to pages of its own.
    private static int LengthOf(int version) => version / 100 % 20 == 19 ? 10_000 : 8 + (version / 100 % 20 * 37);

    private static byte FillerOf(int key, int version) => (byte)(key + (version / SteadyKeys));

    private static byte[] Stamped(int key, int version)
    {
        byte[] value = new byte[LengthOf(version)];
        Array.Fill(value, FillerOf(key, version));
        BinaryPrimitives.WriteInt32LittleEndian(value, version);
        return value;
    }
}
