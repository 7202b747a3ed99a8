using CsCheck;

namespace TcpKv.Engine.Tests.Library;

public sealed class SharedFramingTests
{
    private static readonly Dictionary<string, Framing> Framings = new()
    {
        ["tracker"] = Framing.LengthField(lengthBytes: 1, header: [0x78, 0x78], trailer: [0x0D, 0x0A]),
        ["counts itself"] = Framing.LengthField(lengthBytes: 2, littleEndian: true, adjustment: -2),
        ["after a type"] = Framing.LengthField(lengthBytes: 3, offset: 1),
        ["varint"] = Framing.Varint(offset: 1),
        ["fixed"] = Framing.FixedSize(3),
        ["delimited"] = Framing.Delimited([0xFF, 0xFE]),
    };

    [Theory]
    [InlineData("tracker", "787803010203" + "0D0A")]
    [InlineData("counts itself", "0500010203")]
    [InlineData("after a type", "010000020203")]
    [InlineData("varint", "01020203")]
    [InlineData("fixed", "010203")]
    [InlineData("delimited", "010203FFFE")]
    public void Both_kinds_of_handler_get_each_payload_however_the_stream_is_cut(string name, string frameOf123)
    {
        Framing framing = Framings[name];
        Assert.Equal(frameOf123, Convert.ToHexString(framing.ToFrame([1, 2, 3])));

        Gen<byte[]> payload = name == "fixed" ? Gen.Byte.Array[3] : Gen.Byte[0, 250].Array[1, 250];
        Gen.Select(payload.Array[1, 8], Gen.Int[1, 300], Gen.Bool).Sample((payloads, cut, isAsync) =>
        {
            List<byte[]> seen = [];
            var connection = new TestConnection(isAsync ? new AsyncEcho(framing, seen) : new Echo(framing, seen));
            byte[] stream = [.. payloads.SelectMany(bytes => framing.ToFrame(bytes))];

            Assert.Equal(stream, stream.Chunk(cut).SelectMany(piece => connection.Receive(piece)));
            Assert.Equal(payloads, seen);
        }, seed: "0000000000000", iter: 100, threads: 1);
    }

    [Theory]
    [InlineData("tracker", "7879", CloseReason.InvalidFrame)]
    [InlineData("tracker", "787801000D0B", CloseReason.InvalidFrame)]
    [InlineData("counts itself", "0100", CloseReason.InvalidFrame)]
    [InlineData("varint", "018080808080", CloseReason.InvalidFrame)]
    [InlineData("varint", "01FFFFFFFF7F", CloseReason.FrameTooLarge)]
    [InlineData("after a type", "01FFFFFF", CloseReason.FrameTooLarge)]
    public void A_broken_frame_closes_in_order_after_the_earlier_replies(string name, string broken, CloseReason reason)
    {
        byte[] good = Framings[name].ToFrame([1, 2, 3]);
        var connection = new TestConnection(new Echo(Framings[name], []));

        Assert.Equal(good, connection.Receive([.. good, .. Convert.FromHexString(broken)]));
        Assert.Equal((reason, false), (connection.CloseReason, connection.WasReset));
    }

    [Fact]
    public void Noise_is_skipped_however_the_stream_is_cut()
    {
        Framing framing = Framings["tracker"].SkipNoise(maxBytes: 20);

        // Plain noise, half a header, a frame with a wrong trailer, and a length that is over the limit.
        string[] kinds = ["", "00FF0D0A", "7800", "787801000D0B", "7878FF"];
        Gen<byte[]> noise = Gen.Int[0, kinds.Length - 1].Select(kind => Convert.FromHexString(kinds[kind]));
        Gen.Select(Gen.Select(noise, Gen.Byte.Array[0, 40]).Array[1, 20], Gen.Int[1, 300], Gen.Bool).Sample((parts, cut, isAsync) =>
        {
            List<byte[]> seen = [];
            var connection = new TestConnection(isAsync ? new AsyncEcho(framing, seen) : new Echo(framing, seen), new() { MaxFrameBytes = 50 });
            byte[] stream = [.. parts.SelectMany(part => part.Item1.Concat(framing.ToFrame(part.Item2)))];

            foreach (byte[] piece in stream.Chunk(cut)) connection.Receive(piece);

            Assert.Equal(parts.Select(part => part.Item2), seen);
            Assert.Null(connection.CloseReason);
        }, seed: "0000000000000", iter: 200, threads: 1);
    }

    [Fact]
    public void Noise_starts_no_time_out_and_closes_the_connection_past_its_bound()
    {
        var connection = new TestConnection(new Echo(Framings["tracker"].SkipNoise(maxBytes: 20), []));

        connection.Receive(new byte[20]);
        connection.Wait(TimeSpan.FromMinutes(1));
        Assert.Null(connection.CloseReason);

        connection.Receive([0]);
        Assert.Equal(CloseReason.InvalidFrame, connection.CloseReason);
    }

    [Fact]
    public void A_framing_with_no_header_cannot_skip_noise() => Assert.Throws<InvalidOperationException>(() => Framing.Lines.SkipNoise(20));

    private sealed class Echo(Framing framing, List<byte[]> seen) : FramedHandler(framing)
    {
        protected override void OnFrame(ReadOnlySpan<byte> payload, ref Outbox outbox)
        {
            seen.Add(payload.ToArray());
            WriteFrame(payload, ref outbox);
        }
    }

    private sealed class AsyncEcho(Framing framing, List<byte[]> seen) : AsyncFrameHandler(framing)
    {
        protected override async ValueTask OnFrameAsync(ReadOnlyMemory<byte> frame, Session session)
        {
            await Task.Yield();
            seen.Add(frame.ToArray());
            session.WriteFrame(frame.Span);
        }
    }
}
