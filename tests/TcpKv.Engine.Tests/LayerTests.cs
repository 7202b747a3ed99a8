namespace TcpKv.Engine.Tests;

public sealed class LayerTests
{
    [Theory]
    [InlineData("Core", "Edge")]
    [InlineData("Core", "Diagnostics")]
    [InlineData("Core", "Models")]
    [InlineData("Interop", "Core")]
    [InlineData("Interop", "Edge")]
    [InlineData("Interop", "Diagnostics")]
    [InlineData("Interop", "Models")]
    public void A_lower_layer_uses_no_higher_one(string lower, string higher) => Assert.Equal("", string.Join('\n', Uses(lower, higher)));

    [Fact]
    public void Uses_in_the_allowed_direction_are_found() =>
        Assert.Contains("TcpKv.Engine.Diagnostics.Watchdog -> TcpKv.Engine.Core.BufferBudget", Uses("Diagnostics", "Core"));

    private static List<string> Uses(string user, string used) =>
        CodeReferences.Between(typeof(TcpServer).Assembly, $"TcpKv.Engine.{user}", $"TcpKv.Engine.{used}");
}
