using System.Buffers;
using System.Net;
using System.Text;
using CsCheck;
using TcpKv.Engine.Edge.Proxy;

namespace TcpKv.Engine.Tests.Edge;

public sealed class ProxyHeaderTests
{
    private const string Seed = "0000000000000";

    private static readonly Gen<IPEndPoint> Clients = Gen.Select(
        Gen.OneOf(Gen.Byte.Array[4], Gen.Byte.Array[16], Gen.Byte[0, 1].Array[16]), Gen.UShort, (address, port) => new IPEndPoint(new IPAddress(address), port));

    private static readonly Gen<(byte[] Header, IPEndPoint Client)> Headers = Gen.Select(
        Clients, Gen.Bool, Gen.Int[0, 400], (client, isText, extensions) => (isText ? ProxyHeaders.Line(client) : ProxyHeaders.Binary(client, extensions), client));

    [Fact]
    public void A_header_gives_its_client_and_its_end_however_it_is_cut() => Gen.Select(Headers, Gen.Int[1, 200]).Sample((sent, cut) =>
    {
        (OperationStatus status, int used, IPEndPoint? client) = Read([.. sent.Header, .. "request"u8], cut);

        Assert.Equal((OperationStatus.Done, sent.Header.Length, sent.Client), (status, used, client));
    }, seed: Seed, iter: 1000, threads: 1);

    [Fact]
    public void A_damaged_header_gets_the_same_result_whole_as_byte_by_byte() => Gen.Select(Headers, Gen.Int[0, 60], Gen.Byte).Sample((sent, at, value) =>
    {
        byte[] damaged = [.. sent.Header, .. new byte[200]];
        damaged[at] = value;

        (OperationStatus Status, int, IPEndPoint? Client) whole = Read(damaged, damaged.Length), dripped = Read(damaged, 1);

        Assert.Equal((whole.Status, whole.Client), (dripped.Status, dripped.Client));
    }, seed: Seed, iter: 2000, threads: 1);

    [Theory]
    [InlineData("G")]
    [InlineData("PROXY TCP5")]
    [InlineData("PROXY TCP4 256")]
    [InlineData("PROXY TCP4 1.2.3.4.")]
    [InlineData("PROXY TCP4 :")]
    [InlineData("PROXY TCP4 1.2.3.4 1.2.3.4 65536")]
    [InlineData("PROXY TCP4 1.2.3.4 1.2.3.4 1 2\n")]
    [InlineData("\r\n\r\n\0\r\nQUIT\n\u0011")]
    public void It_is_refused_at_the_first_byte_that_no_header_has(string text)
    {
        byte[] bytes = Encoding.ASCII.GetBytes(text);

        Assert.Equal(OperationStatus.NeedMoreData, Read(bytes[..^1], 1).Status);
        Assert.Equal(OperationStatus.InvalidData, Read(bytes, 1).Status);
    }

    [Theory]
    [InlineData("PROXY TCP6 2001:db8::1 192.0.2.9 4000 443\r\n", "[2001:db8::1]:4000", "192.0.2.9:443")]
    [InlineData("PROXY TCP4 192.0.2.1 2001:db8::9 4000 443\r\n", "192.0.2.1:4000", "[2001:db8::9]:443")]
    [InlineData("PROXY TCP4 192.0.2.1 unix:/run/front.sock 4000 0\r\n", "192.0.2.1:4000", null)]
    [InlineData("PROXY TCP6 ::ffff:192.0.2.1 ::ffff:192.0.2.9 4000 443\r\n", "192.0.2.1:4000", "192.0.2.9:443")]
    [InlineData("PROXY TCP6 192.0.2.1 ::1 0 443\r\n", "192.0.2.1:0", "[::1]:443")]
    public void A_line_that_mixes_families_as_real_proxies_do_is_read(string line, string client, string? destination)
    {
        var header = new ProxyHeader();
        foreach (byte one in Encoding.ASCII.GetBytes(line[..^1])) Assert.Equal(OperationStatus.NeedMoreData, header.Read([one], out _));

        Assert.Equal(OperationStatus.Done, header.Read("\n"u8, out _));
        Assert.Equal((client, destination), (header.Info!.Client?.ToString(), header.Info.Destination?.ToString()));
    }

    [Theory, InlineData(1), InlineData(7), InlineData(100_000)]
    public void Fields_are_kept_within_their_bounds_and_without_padding(int cut)
    {
        byte[] fields =
        [
            .. ProxyHeaders.Field(0x04, new byte[20_000]),
            .. ProxyHeaders.Field(0x02, [.. "example.org"u8]),
            .. ProxyHeaders.Field(0x20, new byte[ProxyFieldReader.MaxValueBytes]),
            .. Enumerable.Repeat(ProxyHeaders.Field(0xEA, []), 100).SelectMany(field => field),
            0x05, 0, 9, 1,
        ];
        var header = new ProxyHeader();
        foreach (byte[] piece in ProxyHeaders.Binary(IPEndPoint.Parse("[2001:db8::1]:4000"), fields).Chunk(cut)) header.Read(piece, out _);

        Assert.Equal(
            ["2 example.org", .. Enumerable.Repeat("234 ", ProxyFieldReader.MaxFields - 1)],
            header.Info!.Fields.Select(field => $"{field.Type} {Encoding.ASCII.GetString(field.Value.Span)}"));
    }

    [Theory, EveryContender]
    public void A_handler_gets_the_destination_and_the_fields(string model)
    {
        using var server = new ScriptServer(model, options => options.TrustedProxies = "127.0.0.1");
        Peer proxy = server.Connect();
        proxy.Send(ProxyHeaders.Binary(IPEndPoint.Parse("192.0.2.1:4000"), ProxyHeaders.Field(0xEA, [1, 2])));
        proxy.Ask("subscribe");

        ConnectionHandle handle = server.Script.Handles.Single();
        ProxyField field = Assert.Single(handle.ProxyFields);
        Assert.Equal(("0.0.0.0:7000", 0xEA, "0102"), (handle.LocalEndPoint?.ToString(), field.Type, Convert.ToHexString(field.Value.Span)));
    }

    [Theory, InlineData("PROXY UNKNOWN anything\r\n"), InlineData("\r\n\r\n\0\r\nQUIT\n\u0020\0\0\0")]
    public void Local_and_unknown_name_no_client(string text) =>
        Assert.Equal((OperationStatus.Done, text.Length, null), Read(Encoding.ASCII.GetBytes(text), 5));

    private static (OperationStatus Status, int Used, IPEndPoint? Client) Read(byte[] bytes, int cut)
    {
        var header = new ProxyHeader();
        int total = 0;
        foreach (byte[] piece in bytes.Chunk(cut))
        {
            OperationStatus status = header.Read(piece, out int used);
            total += used;
            if (status != OperationStatus.NeedMoreData) return (status, total, header.Info?.Client);
        }
        return (OperationStatus.NeedMoreData, total, null);
    }
}
