using TcpKv.Services.Heartbeat;

namespace TcpKv.Services.Tests.Heartbeat;

/// <summary>Requests as firmware sends them, well and badly. Each good one is from the device 1234.</summary>
internal static class HeartbeatRequests
{
    public const int MaxHeadBytes = 8192;
    public const string Start = "PUT / HTTP/1.1\r\nHost: hub\r\n";
    public const string Beat = Start + "Device-Id: 1234\r\n";
    public const string Chunked = Beat + "Transfer-Encoding: chunked\r\n\r\n";

    public static Dictionary<string, string> Accepted { get; } = new()
    {
        ["curl, with no Content-Length"] = Beat + "User-Agent: curl/8.8.0\r\nAccept: */*\r\n\r\n",
        ["lower-case names, no space"] = "PUT / HTTP/1.1\r\nhost:hub\r\ndevice-id:1234\r\ncontent-length:0\r\n\r\n",
        ["upper-case names and coding"] = Start + "DEVICE-ID: 1234\r\nTRANSFER-ENCODING: CHUNKED\r\n\r\n0\r\n\r\n",
        ["bare LF"] = "PUT / HTTP/1.1\nHost: hub\nDevice-Id: 1234\n\n",
        ["bare LF in chunks"] = Chunked + "2\n{}\n0\n\n",
        ["HTTP/1.0, no Host"] = "POST /beat?fw=2 HTTP/1.0\r\nDevice-Id: 1234\r\n\r\n",
        ["HTTP/1.1, no Host"] = "PUT / HTTP/1.1\r\nDevice-Id: 1234\r\n\r\n",
        ["absolute target"] = "PUT http://hub/beat HTTP/1.1\r\nDevice-Id: 1234\r\n\r\n",
        ["an empty target"] = "POST  HTTP/1.1\r\nDevice-Id: 1234\r\n\r\n",
        ["spare spaces"] = "PUT  /  HTTP/1.1 \r\nDevice-Id: \t1234 \t\r\n\r\n",
        ["empty lines first"] = "\r\n\n\r\n" + Beat + "\r\n",
        ["the same id and length twice"] = Beat + "Device-Id: 1234\r\nContent-Length: 2\r\nContent-Length: 02\r\n\r\n{}",
        ["an empty value, and UTF-8"] = Beat + "X-Empty:\r\nX-Room: Küche\r\n\r\n",
        ["a sized body that looks like HTTP"] = Beat + "Content-Length: 18\r\n\r\nGET / HTTP/1.1\r\n\r\n",
        ["the largest sized body"] = Beat + "Content-Length: 65536\r\n\r\n" + new string('x', 65536),
        ["an empty chunked body"] = Chunked + "0\r\n\r\n",
        ["extensions and trailers"] = Chunked + "A ;a=b\r\n0123456789\r\n00000000001\r\nx\r\n0;z\r\nDevice-Id: 9\r\n\r\n",
        ["the largest chunked body"] = Chunked + $"ffff\r\n{new string('x', 65535)}\r\n1\r\nx\r\n0\r\n\r\n",
        ["chunked beside a length"] = Beat + "Content-Length: 99999999\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\n\r\n",
        ["Expect from HTTP/1.0"] = "PUT / HTTP/1.0\r\nDevice-Id: 1234\r\nExpect: 100-continue\r\nContent-Length: 1\r\n\r\nx",
        ["the largest head"] = HeadOf(MaxHeadBytes),
    };

    public static Dictionary<string, (string Request, Refusal Refusal)> Refused { get; } = new()
    {
        ["TLS"] = ("\u0016\u0003\u0001", Refusal.NotHttp),
        ["only empty lines"] = (new string('\n', MaxHeadBytes + 1), Refusal.OnlyEmptyLines),
        ["no version"] = ("PUT /\r\n", Refusal.BadRequestLine),
        ["no place for a target"] = ("PUT HTTP/1.1\r\n", Refusal.BadRequestLine),
        ["one word"] = ("hello\r\n", Refusal.BadRequestLine),
        ["a space in the target"] = ("PUT /a b HTTP/1.1\r\n", Refusal.BadRequestLine),
        ["a broken version"] = ("PUT / HTTP/1.1x\r\n", Refusal.BadRequestLine),
        ["no colon"] = (Beat + "Accept\r\n", Refusal.BadHeader),
        ["no name"] = (Beat + ": x\r\n", Refusal.BadHeader),
        ["a space in a name"] = (Beat + "Device Id: 7\r\n", Refusal.BadHeader),
        ["a space before the colon"] = (Beat + "Content-Length : 0\r\n", Refusal.SpaceBeforeColon),
        ["a folded line"] = (Beat + "\t5678\r\n", Refusal.FoldedLine),
        ["a bare CR"] = (Beat + "Accept: a\rContent-Length: 5\r\n", Refusal.ControlCharacter),
        ["a NUL"] = (Beat + "Accept: a\0\r\n", Refusal.ControlCharacter),
        ["no id"] = (Start + "\r\n", Refusal.MissingId),
        ["an empty id"] = (Start + "Device-Id: \r\n", Refusal.InvalidId),
        ["a long id"] = (Start + $"Device-Id: {new string('x', 129)}\r\n", Refusal.InvalidId),
        ["a space in the id"] = (Start + "Device-Id: a b\r\n", Refusal.InvalidId),
        ["an id beyond ASCII"] = (Start + "Device-Id: é\r\n", Refusal.InvalidId),
        ["two ids"] = (Beat + "Device-Id: 01234\r\n", Refusal.ConflictingIds),
        ["a negative length"] = (Beat + "Content-Length: -1\r\n", Refusal.BadLength),
        ["a signed length"] = (Beat + "Content-Length: +1\r\n", Refusal.BadLength),
        ["an empty length"] = (Beat + "Content-Length:\r\n", Refusal.BadLength),
        ["a list of lengths"] = (Beat + "Content-Length: 1, 2\r\n", Refusal.BadLength),
        ["two lengths"] = (Beat + "Content-Length: 0\r\nContent-Length: 2\r\n", Refusal.ConflictingLengths),
        ["chunked twice"] = (Beat + "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked\r\n", Refusal.BadCoding),
        ["an empty coding"] = (Beat + "Transfer-Encoding:\r\n", Refusal.BadCoding),
        ["no chunk size"] = (Chunked + "\r\n", Refusal.BadChunkSize),
        ["a chunk size with 0x"] = (Chunked + "0x2\r\n", Refusal.BadChunkSize),
        ["an endless chunk line"] = (Chunked + "1;" + new string('x', 2000), Refusal.BadChunkSize),
        ["a chunk longer than its size"] = (Chunked + "1\r\nabc", Refusal.ChunkOverrun),
        ["a broken trailer"] = (Chunked + "0\r\nPUT / HTTP/1.1\r\n", Refusal.BadHeader),
        ["GET"] = ("GET / HTTP/1.1\r\n", Refusal.WrongMethod),
        ["a large body, not yet sent"] = (Beat + "Expect: 100-continue\r\nContent-Length: 65537\r\n\r\n", Refusal.BodyTooLarge),
        ["a length past 64 bits"] = (Beat + "Content-Length: 18446744073709551617\r\n\r\n", Refusal.BodyTooLarge),
        ["a chunk size past 32 bits"] = (Chunked + "100000001\r\n", Refusal.BodyTooLarge),
        ["chunks that add up"] = (Chunked + $"ffff\r\n{new string('x', 65535)}\r\n2\r\n", Refusal.BodyTooLarge),
        ["a head one byte too large"] = (HeadOf(MaxHeadBytes + 1), Refusal.HeadTooLarge),
        ["an endless request line"] = ("PUT /" + new string('x', 20_000), Refusal.HeadTooLarge),
        ["endless trailers"] = (Chunked + "0\r\n" + string.Concat(Enumerable.Repeat("A: b\r\n", 2000)), Refusal.TrailersTooLarge),
        ["another coding"] = (Beat + "Transfer-Encoding: gzip, chunked\r\n", Refusal.UnknownCoding),
        ["HTTP/2's preface"] = ("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", Refusal.WrongVersion),
    };

    private static string HeadOf(int bytes) => (Beat + "Cookie: ").PadRight(bytes - 4, 'x') + "\r\n\r\n";
}
