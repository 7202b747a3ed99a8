namespace TcpKv.AspNetCore.Tests.Support;

/// <summary>A test of the engine's own loops. It skips on a system that has none.</summary>
internal sealed class LoopFactAttribute : FactAttribute
{
    public LoopFactAttribute() => Skip = Contenders.WhyNot(Contenders.MultiLoop);
}

/// <inheritdoc cref="LoopFactAttribute"/>
internal sealed class LoopTheoryAttribute : TheoryAttribute
{
    public LoopTheoryAttribute() => Skip = Contenders.WhyNot(Contenders.MultiLoop);
}
