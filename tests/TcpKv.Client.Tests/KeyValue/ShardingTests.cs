using System.Text;

namespace TcpKv.Client.Tests.KeyValue;

public sealed class ShardingTests
{
    private static readonly byte[][] Keys = [.. Enumerable.Range(0, 50_000).Select(index => Encoding.UTF8.GetBytes($"user:{index}"))];

    // Stored keys depend on these. They come from the rule in docs/client.md, run on the reference xxHash library.
    [Fact]
    public void Keys_go_where_the_documented_rule_sends_them()
    {
        var map = new ShardMap(["a:7001", "b:7001", "c:7001"]);

        Assert.Equal("0112220120202201120122221100002211011102", string.Concat(Keys.Take(40).Select(key => map.IndexOf(key))));
    }

    [Theory, InlineData(1), InlineData(3), InlineData(9)]
    public void A_new_server_takes_an_equal_share_and_no_other_key_moves(int count)
    {
        string[] names = [.. Enumerable.Range(0, count + 1).Select(index => $"server-{index}:7001")];
        var before = new ShardMap(names[..count]);
        var after = new ShardMap(names);

        Assert.DoesNotContain(Keys, key => after.IndexOf(key) != count && after.IndexOf(key) != before.IndexOf(key));
        Dictionary<int, int> shares = Keys.CountBy(key => after.IndexOf(key)).ToDictionary();
        Assert.Equal(names.Length, shares.Count);
        Assert.All(shares.Values, share => Assert.InRange((double)share * names.Length / Keys.Length, 0.95, 1.05));
    }

    [Fact]
    public void A_key_follows_its_servers_name_not_its_place_or_address()
    {
        using var one = new CoTcpClient("a=127.0.0.1:1, b=127.0.0.1:2, c=[::1]:3");
        using var other = new KvClient("c=127.0.0.1:4,a=127.0.0.1:5,b=localhost:6");

        Assert.All(Keys.Take(100), key => Assert.Equal(one.ServerFor(key).ShardName, other.ServerFor(key).ShardName));
    }

    [Theory]
    [InlineData(" Store.Example:7001 ", "store.example", 7001, "store.example:7001")]
    [InlineData("[::1]:7001", "::1", 7001, "[::1]:7001")]
    [InlineData("::1", "::1", 9, "[::1]:9")]
    [InlineData("first = 10.0.0.1", "10.0.0.1", 9, "first")]
    public void Addresses_are_read_as_people_write_them(string text, string host, int port, string shardName)
    {
        var address = ServerAddress.Parse(text, defaultPort: 9);

        Assert.Equal((host, port, shardName), (address.Host, address.Port, address.ShardName));
    }

    [Theory, InlineData(""), InlineData("host"), InlineData("host:0"), InlineData("host:65536"), InlineData("tcp://host:1"), InlineData("=host:1")]
    public void A_bad_address_is_refused(string servers) => Assert.Throws<FormatException>(() => new CoTcpClient(servers));

    [Fact]
    public void A_server_listed_twice_is_refused() =>
        Assert.Contains("'host:1' is listed twice", Assert.Throws<ArgumentException>(() => new CoTcpClient("host:1,HOST:1")).Message);
}
