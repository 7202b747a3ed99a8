using System.Text;
using CsCheck;
using TcpKv.Services.Kv;
using TcpKv.Storage.Store;
using static TcpKv.Services.Tests.Kv.KvBytes;
using static TcpKv.Services.Tests.Store.StoreText;

namespace TcpKv.Services.Tests.Kv;

public class KvHandlerTests
{
    private const string Seed = "0000000000000";
    private const int MaxRequests = 100;

    private static readonly TimeSpan Delay = TimeSpan.FromMilliseconds(100);
    private static readonly Gen<int[]> Splits = Gen.OneOf(Gen.Int[1, 5], Gen.Int[1, 600], Gen.Int[1, 20_000]).Array[1, 10];
    private static readonly Gen<(string Key, byte[]? Value)[]> Requests = Gen.Select(
        Gen.OneOf("", "a", "b", "\u0001", new string('k', 255)),
        Gen.OneOf(Gen.Const((byte[]?)null), Gen.OneOf(Gen.Byte.Array[0, 3], Gen.Byte.Array[250, 255]).Select(byte[]? (value) => value))).Array[0, MaxRequests];

    [Fact]
    public void Any_split_of_a_stream_gives_the_replies_of_a_dictionary() =>
        Gen.Select(Requests, Splits, Gen.Bool).Sample(
            (requests, splits, isDelayed) =>
            {
                var connection = Connect(isDelayed);
                Assert.Equal(RepliesTo(requests), Feed(connection, StreamOf(requests), splits));
                Assert.False(connection.HasEnded);
            },
            seed: Seed, iter: 200, threads: 1);

    [Fact]
    public void Any_split_of_a_damaged_stream_gives_the_same_replies() =>
        Gen.Select(Requests, Gen.Int[0, 2000], Gen.Byte, Splits).Sample(
            (requests, place, damage, splits) =>
            {
                byte[] stream = [.. StreamOf(requests), .. Read("a")];
                stream[place % stream.Length] = damage;
                TestConnection whole = Connect();
                TestConnection split = Connect();

                Assert.Equal(whole.Receive(stream), Feed(split, stream, splits));
                Assert.Equal(whole.HasEnded, split.HasEnded);
                Assert.Null(whole.Failure ?? split.Failure);
            },
            seed: Seed, iter: 200, threads: 1);

    [Theory, EveryContender]
    public void Any_split_gives_the_same_replies_over_a_socket(string contender)
    {
        using var server = TestServer.Start(contender);
        Peer peer = server.Connect();
        var model = new Dictionary<string, byte[]>();
        Gen.Select(Requests, Splits).Sample(
            (requests, splits) =>
            {
                byte[] expected = RepliesTo(requests, model);
                foreach (byte[] piece in Pieces(StreamOf(requests), splits))
                    peer.Send(piece);
                Assert.Equal(expected, peer.Receive(expected.Length));
            },
            seed: Seed, iter: 10, threads: 1);
    }

    [Fact]
    public void Each_delayed_request_takes_effect_when_its_own_delay_ends()
    {
        var store = new KeyValueStore(Mb);
        var connection = new TestConnection(new DelayedKvHandler(new KvHandler(store), Delay));

        Assert.Empty(connection.Receive([.. Write("k", "1"), .. Read("k"), 9]));
        Assert.Empty(connection.Wait(Delay - TimeSpan.FromTicks(1)));
        Assert.Equal(0, store.Count);
        Assert.Equal(Response("1"), connection.Wait(TimeSpan.FromTicks(1)));

        byte[] last = connection.Wait(Delay);
        Assert.Equal(Response("1"), last[..3]);
        AssertError("opcode", last[3..]);
        Assert.True(connection.HasEnded);
    }

    [Fact]
    public void A_drain_waits_for_delayed_requests_that_were_already_read()
    {
        TestConnection connection = Connect(isDelayed: true);
        connection.Receive([.. Write("k", "1"), .. Read("k")]);

        Assert.Empty(connection.Drain());
        Assert.Equal([.. Response("1"), .. Response("1")], connection.Wait(2 * Delay));
        Assert.True(connection.HasEnded);
    }

    private static TestConnection Connect(bool isDelayed = false)
    {
        var handler = new KvHandler(new KeyValueStore(Mb));
        return new TestConnection(isDelayed ? new DelayedKvHandler(handler, Delay) : handler);
    }

    private static byte[] StreamOf((string Key, byte[]? Value)[] requests) =>
        [.. requests.SelectMany(request => request.Value is null ? Read(request.Key) : Write(Encoding.UTF8.GetBytes(request.Key), request.Value))];

    private static byte[] RepliesTo((string Key, byte[]? Value)[] requests, Dictionary<string, byte[]>? model = null)
    {
        model ??= [];
        return [.. requests.SelectMany(request => Response(request.Value is null ? model.GetValueOrDefault(request.Key, []) : model[request.Key] = request.Value))];
    }

    private static IEnumerable<byte[]> Pieces(byte[] stream, int[] sizes)
    {
        for (int piece = 0, start = 0; start < stream.Length; piece++)
            yield return stream[start..(start = Math.Min(start + sizes[piece % sizes.Length], stream.Length))];
    }

    private static byte[] Feed(TestConnection connection, byte[] stream, int[] sizes)
    {
        var replies = new List<byte>();
        foreach (byte[] piece in Pieces(stream, sizes))
        {
            connection.Prefetch(piece);
            replies.AddRange(connection.Receive(piece));
        }
        return [.. replies, .. connection.Wait(MaxRequests * Delay)];
    }
}
