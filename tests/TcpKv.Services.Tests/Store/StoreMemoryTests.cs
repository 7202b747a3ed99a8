using TcpKv.Storage.Store;
using static TcpKv.Services.Tests.Store.StoreText;

namespace TcpKv.Services.Tests.Store;

public class StoreMemoryTests
{
    [Theory]
    [InlineData(1, 0)]
    [InlineData(1, 255)]
    [InlineData(16, 255)]
    [InlineData(16, 5000)]
    [InlineData(16, Mb)]
    public void A_full_store_stays_within_its_bound_and_keeps_what_it_has(int megabytes, int valueBytes)
    {
        var store = new KeyValueStore(megabytes * Mb);
        byte[] value = Bytes(valueBytes, 1);
        int count = store.Fill(value);

        Assert.InRange(store.ResidentBytes, store.MaxBytes / 2, store.MaxBytes);
        Assert.Equal(count, store.Count);
        Assert.Null(store.Get(Key(count)));
        Assert.All(Enumerable.Range(0, count), number => Assert.True(value.AsSpan().SequenceEqual(store.Get(Key(number)))));
    }

    [Theory]
    [InlineData(255)]
    [InlineData(100_000)]
    public void A_full_store_takes_an_overwrite_that_is_no_larger_and_keeps_the_value_when_it_refuses_one(int valueBytes)
    {
        var store = new KeyValueStore(4 * Mb);
        store.Fill(Bytes(valueBytes, 1));
        store.Fill([], first: 1_000_000);

        Assert.False(store.TryWrite(Key(0), Bytes(valueBytes + 20_000, 2)));
        Assert.Equal(Bytes(valueBytes, 1), store.Get(Key(0)));
        Assert.True(store.TryWrite(Key(0), Bytes(valueBytes, 3)));
        Assert.Equal(Bytes(valueBytes, 3), store.Get(Key(0)));
        Assert.True(store.TryWrite(Key(0), Bytes(valueBytes / 2, 4)));
        Assert.Equal(Bytes(valueBytes / 2, 4), store.Get(Key(0)));
    }

    [Theory]
    [InlineData(100, Mb)]
    [InlineData(100, 1000)]
    [InlineData(1000, 100)]
    [InlineData(Mb, 100)]
    public void Room_freed_by_scattered_deletes_serves_another_size(int firstBytes, int secondBytes)
    {
        var store = new KeyValueStore(16 * Mb);
        int count = store.Fill(new byte[firstBytes]);
        for (int number = 0; number < count; number += 2)
            store.Delete(Key(number));

        long storedBytes = (long)store.Fill(new byte[secondBytes], first: count) * secondBytes;

        Assert.InRange(storedBytes, 5 * Mb, 9 * Mb);
        Assert.InRange(store.ResidentBytes, store.UsedBytes, store.MaxBytes);
    }

    [Fact]
    public void Values_of_every_size_at_once_stay_within_the_bound()
    {
        var store = new KeyValueStore(2 * Mb);
        var random = new Random(1);
        byte[] bytes = new byte[20_000];
        int refused = 0;
        for (int step = 0; step < 50_000; step++)
            refused += store.TryWrite(Key(random.Next(3000)), bytes.AsSpan(0, random.Next(random.Next(bytes.Length)))) ? 0 : 1;

        Assert.NotEqual(0, refused);
        long valueBytes = Enumerable.Range(0, 3000).Sum(number => Math.Max(0, store.Read(Key(number), bytes)));
        Assert.InRange(valueBytes, store.CapacityBytes / 2, store.UsedBytes);
        Assert.InRange(store.ResidentBytes, store.UsedBytes, store.MaxBytes);
    }

    [SkippableFact]
    public void Memory_that_stays_free_for_a_whole_period_goes_back_to_the_system_and_can_be_used_again()
    {
        Skip.IfNot(SystemMemory.CanReleasePages, "Only Linux takes pages back, and only if its own are no larger.");
        var store = new KeyValueStore(8 * Mb);
        byte[] value = Bytes(100_000, 1);
        int count = store.Fill(value);
        Assert.All(Enumerable.Range(0, count), number => store.Delete(Key(number)));

        Assert.True(ResidentAfterPeriod() > 7 * Mb);
        Assert.True(ResidentAfterPeriod() < Mb);
        Assert.Equal(count, store.Fill(value));
        Assert.True(value.SequenceEqual(store.Get(Key(count - 1))));

        long ResidentAfterPeriod()
        {
            store.EndPeriod();
            while (store.ReleaseIdlePages())
                continue;
            return store.ResidentBytes;
        }
    }

    [Fact]
    public void An_open_value_outlives_its_key_and_gives_its_room_back_when_disposed()
    {
        var store = new KeyValueStore(4 * Mb);
        long emptyBytes = store.UsedBytes;
        store.TryWrite(Key(0), Bytes(Mb, 1));
        ValueReader reader = store.Open(Key(0))!;
        store.Delete(Key(0));
        int count = store.Fill(Bytes(10_000, 2));

        using var copy = new MemoryStream();
        for (byte[] part = new byte[5001]; reader.Remaining > 0;)
            copy.Write(part, 0, reader.Read(part));
        reader.Dispose();
        reader.Dispose();

        Assert.True(Bytes(Mb, 1).AsSpan().SequenceEqual(copy.ToArray()));
        Assert.All(Enumerable.Range(0, count), number => store.Delete(Key(number)));
        Assert.Equal(emptyBytes, store.UsedBytes);
    }

    [Fact]
    public void A_value_that_does_not_fit_the_destination_still_gives_its_length()
    {
        var store = new KeyValueStore(Mb);
        store.TryWrite(Key(1), new byte[300]);
        store.TryWrite(Key(2), new byte[30_000]);

        Assert.Equal(300, store.Read(Key(1), new byte[255]));
        Assert.Equal(30_000, store.Read(Key(2), new byte[255]));
    }

    [Fact]
    public async Task Room_that_other_cores_have_leased_can_be_reserved_to_the_last_byte()
    {
        const int Limit = 4 * Mb, UnitBytes = 64;
        var budget = new MemoryBudget(Limit, slackBytes: 0, stripeCount: 64, recallsBeforeRefusing: true);
        await Task.WhenAll(Enumerable.Range(0, 8).Select(_ => Task.Run(() =>
        {
            for (int step = 0; step < 20_000; step++)
            {
                Assert.True(budget.TryReserve(UnitBytes * (1 + (step % 5000))));
                budget.Release(UnitBytes * (1 + (step % 5000)));
            }
        })));

        Assert.Equal(0, budget.ReservedBytes);
        Assert.True(budget.TryReserve(Limit));
        Assert.False(budget.TryReserve(1));
    }

    [Fact]
    public void Each_store_has_its_own_hash() => Assert.NotEqual(new KeyValueStore(Mb).Hash(Key(1)), new KeyValueStore(Mb).Hash(Key(1)));
}
