using CsCheck;
using TcpKv.Wire;

namespace TcpKv.Services.Tests.Ingest;

public class IngestFrameTests
{
    private const string Seed = "0000000000000";

    // Few distinct sizes, so that runs of equal messages, which have a path of their own, are common.
    private static readonly Gen<(ulong Id, byte[] Payload)[]> AnyMessages =
        Gen.Select(Gen.ULong, Gen.Frequency((6, Gen.Byte.Array[5]), (1, Gen.Byte.Array[0, 40]))).Array[0, 30];

    [Fact]
    public void Frames_have_the_published_bytes()
    {
        byte[] message = new byte[14];
        byte[] ack = new byte[IngestFrame.AckBytes];

        IngestFrame.FormatMessage(message, 0x0102, "Hi"u8);
        IngestFrame.FormatAck(ack, new IngestAck(0x0102, 3));

        Assert.Equal("0201000000000000" + "02000000" + "4869", Convert.ToHexString(message));
        Assert.Equal("0201000000000000" + "03000000", Convert.ToHexString(ack));
        Assert.True(IngestFrame.TryParseAck(ack, out IngestAck read));
        Assert.Equal(new IngestAck(0x0102, 3), read);
        Assert.False(IngestFrame.TryParseAck(ack.AsSpan(1), out _));
    }

    [Fact]
    public void Scan_finds_the_whole_messages_within_the_limit_wherever_the_input_is_cut() =>
        Gen.Select(AnyMessages, Gen.Int[0, 700], Gen.Int[0, 45]).Sample(
            (messages, cut, limit) =>
            {
                byte[] input = [.. messages.SelectMany(message => IngestPeer.Message(message.Id, message.Payload)).Take(cut)];
                var expected = default(IngestRun);
                foreach ((ulong id, byte[] payload) in messages)
                {
                    int end = expected.Bytes + 12 + payload.Length;
                    if (payload.Length > limit || end > input.Length)
                    {
                        expected = expected with { IsNextTooLarge = payload.Length > limit && expected.Bytes + 12 <= input.Length };
                        break;
                    }

                    expected = new IngestRun(end, expected.Count + 1, id, false);
                }

                Assert.Equal(expected, IngestFrame.Scan(input, limit));
            },
            seed: Seed, iter: 2000);

    [Fact]
    public void Scan_and_a_walk_agree_on_any_bytes() =>
        Gen.Frequency((12, Gen.Const((byte)0)), (2, Gen.Byte[1, 3]), (1, Gen.Byte)).Array[0, 200].Sample(
            input =>
            {
                int bytes = 0, count = 0;
                for (int size; (size = IngestFrame.ParseMessage(input.AsSpan(bytes), out _, out _)) > 0; count++)
                    bytes += size;

                IngestRun run = IngestFrame.Scan(input, int.MaxValue);
                Assert.Equal((bytes, count), (run.Bytes, run.Count));
            },
            seed: Seed, iter: 2000);
}
