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
    public void A_damaged_header_gets_the_same_verdict_whole_as_byte_by_byte() => Gen.Select(Headers, Gen.Int[0, 60], Gen.Byte).Sample((sent, at, value) =>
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
            if (status != OperationStatus.NeedMoreData) return (status, total, header.Client);
        }
        return (OperationStatus.NeedMoreData, total, null);
    }
}
