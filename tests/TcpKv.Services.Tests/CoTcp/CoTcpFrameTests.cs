using System.Buffers;
using CsCheck;
using TcpKv.Wire;

namespace TcpKv.Services.Tests.CoTcp;

public sealed class CoTcpFrameTests
{
    private const string Seed = "0000CoTcp001";

    private static readonly Gen<(uint Id, byte Code, byte[] Payload, bool HasMore)> AnyPart =
        Gen.Select(Gen.UInt, Gen.Byte[0, 127], Gen.Byte.Array[0, 300], Gen.Bool);

    [Fact]
    public void A_part_is_written_as_the_protocol_says_and_reads_back_whatever_follows_it() =>
        AnyPart.Select(Gen.Byte.Array[0, 10]).Sample((sent, following) =>
        {
            byte[] bytes = new byte[CoTcpFrame.HeaderBytes + sent.Payload.Length];
            Assert.Equal(bytes.Length, CoTcpFrame.FormatPart(bytes, sent.Id, sent.Code, sent.Payload, sent.HasMore));
            Assert.Equal(Messages.Part(sent.Id, sent.Code, sent.Payload, sent.HasMore), bytes);

            Assert.Equal(OperationStatus.Done, CoTcpFrame.ParsePart([.. bytes, .. following], out CoTcpPart part));
            Assert.Equal((sent.Id, sent.Code, sent.HasMore, bytes.Length), (part.Id, part.Code, part.HasMore, part.Length));
            Assert.Equal(sent.Payload, part.Payload.ToArray());
        }, seed: Seed, threads: 1);

    [Fact]
    public void Every_beginning_of_a_part_asks_for_more() => AnyPart.Sample(sent =>
    {
        byte[] bytes = Messages.Part(sent.Id, sent.Code, sent.Payload, sent.HasMore);
        for (int length = 0; length < bytes.Length; length++)
            Assert.Equal(OperationStatus.NeedMoreData, CoTcpFrame.ParsePart(bytes.AsSpan(0, length), out _));
    }, seed: Seed, threads: 1);

    [Fact]
    public void Any_bytes_are_judged_by_their_length_field_alone() =>
        Gen.Frequency((3, Gen.Const((byte)0)), (2, Gen.Byte[0, 20]), (1, Gen.Byte)).Array[0, 40].Sample(bytes =>
        {
            int? bodyLength = bytes.Length < 6 ? null : (bytes[4] << 8) | bytes[5];
            OperationStatus expected = bodyLength == 0 ? OperationStatus.InvalidData
                : bodyLength <= bytes.Length - 6 ? OperationStatus.Done
                : OperationStatus.NeedMoreData;
            Assert.Equal(expected, CoTcpFrame.ParsePart(bytes, out _));
        }, seed: Seed, iter: 5000, threads: 1);

    [Fact]
    public void A_keyed_request_splits_into_its_key_and_value_and_a_cut_key_does_not() =>
        Gen.Select(Gen.Byte.Array[0, 255], Gen.Byte.Array[0, 100]).Sample((key, value) =>
        {
            byte[] bytes = new byte[400];
            CoTcpFrame.FormatKeyedRequest(bytes, 1, CoTcpRequestCode.Write, key, value);
            CoTcpFrame.ParsePart(bytes, out CoTcpPart part);

            Assert.True(CoTcpFrame.TrySplitKey(part.Payload, out ReadOnlySpan<byte> foundKey, out ReadOnlySpan<byte> rest));
            Assert.Equal(key, foundKey.ToArray());
            Assert.Equal(value, rest.ToArray());
            Assert.False(CoTcpFrame.TrySplitKey(part.Payload[..key.Length], out _, out _));
        }, seed: Seed, threads: 1);

    [Fact]
    public void The_largest_part_is_written_and_a_larger_one_is_refused()
    {
        byte[] bytes = new byte[CoTcpFrame.MaxPartBytes + 1];

        Assert.Equal(CoTcpFrame.MaxPartBytes, CoTcpFrame.FormatHeader(bytes, 1, 4, Messages.LargestPayload));
        Assert.Equal(OperationStatus.Done, CoTcpFrame.ParsePart(bytes, out CoTcpPart part));
        Assert.Equal(Messages.LargestPayload, part.Payload.Length);
        Assert.Throws<ArgumentOutOfRangeException>(() => CoTcpFrame.FormatHeader(bytes, 1, 4, Messages.LargestPayload + 1));
    }
}
