using System.Buffers;
using CsCheck;
using TcpKv.Services.CoTcp;
using TcpKv.Storage.Store;
using TcpKv.Wire;
using static TcpKv.Services.Tests.CoTcp.Messages;

namespace TcpKv.Services.Tests.CoTcp;

/// <summary>The protocol's rules and bounds, with no socket and on a clock that only the test moves.</summary>
public sealed class CoTcpHandlerTests
{
    private const int MaxValueBytes = 40_000;
    private const string Seed = "0000CoTcp001";

    private static readonly TimeSpan Delay = TimeSpan.FromMilliseconds(100);

    private readonly KeyValueStore _store = new(4 << 20);

    [Fact]
    public void Requests_cut_mixed_and_split_in_any_way_are_answered_as_a_dictionary_would()
    {
        Gen<int> size = Gen.Frequency((4, Gen.Int[0, 300]), (1, Gen.Int[16_380, 16_388]), (1, Gen.Int[MaxValueBytes - 3, MaxValueBytes + 1]));
        Gen.Select(Gen.Select(Gen.OneOf(Read, Write, Delete, Echo, (byte)7), Gen.Int[0, 2], size).Array[1, 30], Gen.Int, Gen.Bool).Sample((requests, seed, isDelayed) =>
        {
            var random = new Random(seed);
            var model = new Dictionary<string, byte[]>();
            var expected = new List<Reply>();
            var stream = new List<byte>();
            foreach (var group in requests.Select((request, id) => (Id: (uint)id, Code: request.Item1, Key: new string('k', request.Item2), Value: Noise(request.Item3, id))).Chunk(4))
            {
                var unfinished = group.Select(request => (request, Parts: new Queue<byte[]>(Cut(request.Id, request.Code, request.Key, request.Value, random)))).ToList();
                while (unfinished.Count > 0)
                {
                    var next = unfinished[random.Next(unfinished.Count)];
                    stream.AddRange(next.Parts.Dequeue());
                    if (next.Parts.Count == 0 && unfinished.Remove(next))
                        expected.Add(Apply(model, next.request.Id, next.request.Code, next.request.Key, next.request.Value));
                }
            }

            TestConnection connection = Connect(isDelayed ? Delay : default, store: new KeyValueStore(1 << 20));
            byte[] output = Join([.. stream.Chunk(random.Next(2) == 0 ? 70_000 : random.Next(20, 500)).Select(bytes => connection.Receive(bytes)), connection.Wait(Delay)]);

            Assert.Equal(expected.Select(Summary).Order(), Decode(output).Select(Summary).Order());
        }, seed: Seed, iter: 50, threads: 1);
    }

    [Fact]
    public void Any_bytes_get_well_formed_replies_and_an_orderly_close()
    {
        Gen<byte[]> part = Gen.Select(Gen.UInt[0, 3], Gen.Byte[0, 5], Gen.Byte[0, 3].Array[0, 5], Gen.Bool, (id, code, payload, hasMore) => Part(id, code, payload, hasMore));
        Gen.Frequency((20, part), (1, Gen.Byte[0, 2].Array[1, 8])).Array[1, 40].Sample(pieces =>
        {
            TestConnection connection = Connect();

            byte[] output = [.. connection.Receive(Join(pieces)), .. connection.ReceiveEnd()];

            Assert.Null(connection.Failure);
            Assert.True(connection.IsClosed && !connection.WasReset);
            Assert.All(Decode(output), reply => Assert.True(reply.Code is CoTcpReplyCode.Ok or CoTcpReplyCode.NotFound || reply.Text.EndsWith('.')));
        }, seed: Seed, iter: 1000, threads: 1);
    }

    [Theory]
    [InlineData(0, "", "Unknown code")]
    [InlineData(127, "016B", "Unknown code")]
    [InlineData(Read, "", "ends before the key")]
    [InlineData(Write, "056B6B", "ends before the key")]
    [InlineData(Read, "016B0000", "spare bytes")]
    [InlineData(Delete, "016B00", "spare bytes")]
    public void A_bad_request_gets_one_error_whole_or_in_parts_and_changes_nothing(byte code, string payload, string cause)
    {
        _store.TryWrite("k"u8, "v"u8);
        TestConnection connection = Connect();

        foreach (int partBytes in (int[])[100, 1])
        {
            List<Reply> replies = Decode(connection.Receive([.. Join(Parts(1, code, Convert.FromHexString(payload), partBytes)), .. Part(1, Read, Keyed("k"))]));

            Assert.Equal([CoTcpReplyCode.Error, CoTcpReplyCode.Ok], replies.Select(reply => reply.Code));
            Assert.Contains(cause, replies[0].Text);
            Assert.Equal("v", replies[1].Text);
        }
    }

    [Fact]
    public void A_write_that_changes_its_code_or_never_ends_has_no_effect()
    {
        TestConnection connection = Connect();
        byte[] input = [.. Part(1, Write, Keyed("a", "v"u8), hasMore: true), .. Part(1, Echo, []), .. Part(2, Write, Keyed("b", "v"u8), hasMore: true)];

        Assert.Contains("code changes", Assert.Single(Decode([.. connection.Receive(input), .. connection.ReceiveEnd()])).Text);
        Assert.Equal(0, _store.Count);
    }

    [Fact]
    public void A_value_is_refused_as_soon_as_it_is_too_long_and_the_rest_is_dropped()
    {
        TestConnection connection = Connect();
        byte[][] parts = Parts(1, Write, Keyed("k", new byte[100 * MaxValueBytes]));

        Assert.Contains($"MaxValueBytes, {MaxValueBytes}", Assert.Single(Decode(connection.Receive(parts[0]))).Text);
        Assert.Empty(connection.Receive(Join(parts[1..])));
        Assert.Equal(CoTcpReplyCode.NotFound, Assert.Single(Decode(connection.Receive(Part(1, Read, Keyed("k"))))).Code);
    }

    [Fact]
    public void A_full_store_refuses_a_write_and_the_connection_goes_on()
    {
        TestConnection connection = Connect();

        List<Reply> replies = Decode(connection.Receive(Join(Enumerable.Range(0, 200).Select(id => Part((uint)id, Write, Keyed($"{id}", new byte[MaxValueBytes]))))));

        Assert.Equal((200, CoTcpReplyCode.Ok), (replies.Count, replies[0].Code));
        Assert.Contains("MaxMemoryMb", replies[^1].Text);
        Assert.False(connection.HasEnded);
    }

    [Theory]
    [InlineData(Echo, 1, CoTcpSettings.MaxUnfinishedMessages, "Too many messages")]
    [InlineData(99, 1, CoTcpSettings.MaxUnfinishedMessages, "Too many messages")]
    [InlineData(Echo, MaxValueBytes, 8, "too many bytes")]
    public void Unfinished_messages_past_their_bound_get_an_error_and_a_close(byte code, int bytesEach, int allowed, string cause)
    {
        TestConnection connection = Connect();
        byte[] Begin(int id) => Part((uint)id, code, new byte[bytesEach], hasMore: true);
        connection.Receive(Join(Enumerable.Range(0, allowed).Select(Begin)));
        Assert.False(connection.HasEnded);

        byte[] output = connection.Receive([.. Begin(allowed), .. Part(9999, Write, Keyed("after the close"))]);

        Assert.Contains(cause, Assert.Single(Decode(output)).Text);
        Assert.Equal((true, false, 0), (connection.HasEnded, connection.WasReset, _store.Count));
    }

    [Fact]
    public void Each_delayed_reply_leaves_at_its_own_time_and_tells_of_the_moment_of_its_request()
    {
        TestConnection connection = Connect(Delay);
        Assert.Empty(connection.Receive([.. Part(1, Write, Keyed("k", "old"u8)), .. Part(2, Read, Keyed("k"))]));
        Assert.Empty(connection.Wait(Delay / 2));
        Assert.Empty(connection.Receive(Part(3, Write, Keyed("k", "new"u8))));

        Assert.Empty(connection.Wait((Delay / 2) - TimeSpan.FromTicks(1)));
        Assert.Equal(["", "old"], Decode(connection.Wait(TimeSpan.FromTicks(1))).Select(reply => reply.Text));
        Assert.Empty(connection.Wait((Delay / 2) - TimeSpan.FromTicks(1)));
        Assert.Equal(3u, Assert.Single(Decode(connection.Wait(TimeSpan.FromTicks(1)))).Id);
    }

    [Theory]
    [InlineData(0, CoTcpSettings.MaxOwedReplies)]
    [InlineData(MaxValueBytes, 212)]
    public void Past_the_bound_on_owed_replies_reading_pauses_and_nothing_is_lost(int bytesEach, int bound)
    {
        TestConnection connection = Connect(Delay);
        byte[] Request(int id) => Part((uint)id, Echo, new byte[bytesEach]);
        connection.Receive(Join(Enumerable.Range(0, bound - 1).Select(Request)));
        Assert.True(connection.WantsInput);

        connection.Receive(Join(Enumerable.Range(bound - 1, 11).Select(Request)));

        Assert.False(connection.WantsInput);
        Assert.Equal(bound, Decode(connection.Wait(Delay)).Count);
        Assert.Equal(10, Decode(connection.Wait(Delay)).Count);
        Assert.True(connection.WantsInput);
    }

    [Fact]
    public void Large_replies_take_turns_and_a_thousand_small_ones_pass_them_while_the_socket_is_stalled()
    {
        _store.TryWrite("large"u8, new byte[2 << 20]);
        _store.TryWrite("medium"u8, new byte[100_000]);
        TestConnection connection = Connect(maxValueBytes: 2 << 20);
        connection.AllowOutput(0);

        connection.Receive(Part(1, Read, Keyed("large")));
        connection.Receive(Part(2, Read, Keyed("medium")));
        connection.Receive(Join(Enumerable.Range(10, 1024).Select(id => Part((uint)id, Echo, new byte[32]))));

        Assert.True(connection.WantsInput);
        Assert.Equal([.. Enumerable.Range(10, 1024), 2, 1], Decode(connection.AllowOutput(long.MaxValue)).Select(reply => (int)reply.Id));
    }

    [Fact]
    public void Reading_goes_on_while_the_socket_takes_a_large_reply_in_dribbles()
    {
        _store.TryWrite("large"u8, new byte[1 << 20]);
        TestConnection connection = Connect(maxValueBytes: 1 << 20);
        connection.AllowOutput(0);
        connection.Receive(Part(1, Read, Keyed("large")));

        for (int dribble = 0; dribble < 100; dribble++)
        {
            Assert.Equal(1000, connection.AllowOutput(1000).Length);
            Assert.True(connection.WantsInput);
        }
    }

    [Fact]
    public void A_delayed_read_whose_client_has_gone_holds_no_pages()
    {
        _store.TryWrite("k"u8, new byte[1 << 20]);
        TestConnection connection = Connect(Delay);
        connection.Receive([.. Part(1, Read, Keyed("k")), .. Part(2, Delete, Keyed("k"))]);
        Assert.True(_store.DetachedBytes > 1 << 20);
        Assert.InRange(connection.Core.Server.BufferedBytes, 1 << 20, 2 << 20);

        connection.Reset();

        Assert.Equal((0, 0), (_store.DetachedBytes, connection.Core.Server.BufferedBytes));
    }

    [Fact]
    public void Small_reads_and_writes_allocate_nothing_each()
    {
        byte[] input = Join(Enumerable.Range(0, 2000).Select(id => id % 2 == 0 ? Part((uint)id, Write, Keyed("k", "v"u8)) : Part((uint)id, Read, Keyed("k"))));
        TestConnection connection = Connect();

        long allocatedBytes = Allocations.BesideOutput(() => connection.Receive(input));

        Assert.True(allocatedBytes < 2000, $"2,000 requests allocated {allocatedBytes} bytes.");
        Assert.Equal(2000, Decode(connection.Receive(input)).Count(reply => reply.Code == CoTcpReplyCode.Ok));
    }

    private static byte[][] Cut(uint id, byte code, string key, byte[] value, Random random)
    {
        byte[] payload = code switch { Read or Delete => Keyed(key), Write => Keyed(key, value), _ => value };
        int partBytes = random.Next(2) == 0 ? LargestPayload : random.Next(1 + (payload.Length / 8), payload.Length + 2);
        return random.Next(4) == 0 ? [Part(id, code, [], hasMore: true), .. Parts(id, code, payload, partBytes)] : Parts(id, code, payload, partBytes);
    }

    private static Reply Apply(Dictionary<string, byte[]> model, uint id, byte code, string key, byte[] value)
    {
        switch (code)
        {
            case Read:
                return model.TryGetValue(key, out byte[]? stored) ? new(id, CoTcpReplyCode.Ok, stored) : new(id, CoTcpReplyCode.NotFound, []);
            case Delete:
                return new(id, model.Remove(key) ? CoTcpReplyCode.Ok : CoTcpReplyCode.NotFound, []);
            case Write when value.Length <= MaxValueBytes:
                model[key] = value;
                return new(id, CoTcpReplyCode.Ok, []);
            case Echo when value.Length <= MaxValueBytes:
                return new(id, CoTcpReplyCode.Ok, value);
            default:
                return new(id, CoTcpReplyCode.Error, []);
        }
    }

    private static (uint, CoTcpReplyCode, string) Summary(Reply reply) =>
        (reply.Id, reply.Code, reply.Code == CoTcpReplyCode.Error ? "" : Convert.ToBase64String(reply.Payload));

    private TestConnection Connect(TimeSpan delay = default, int maxValueBytes = MaxValueBytes, KeyValueStore? store = null) =>
        new(new CoTcpHandler(new CoTcpSettings(store ?? _store, maxValueBytes, delay, ArrayPool<byte>.Shared)));
}
